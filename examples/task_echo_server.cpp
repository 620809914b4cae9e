// The echo server as tasks. An idle connection has no stack, and one that calls blocking code borrows one.

#include <array>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <iostream>
#include <span>
#include <string>

#include <twill/serve.hpp>
#include <twill/signal_set.hpp>
#include <twill/task.hpp>
#include <twill/tcp.hpp>
#include <twill/this_fiber.hpp>

#include "support/command_line.hpp"

namespace {

// Written for fibers, and knows nothing of tasks.
void greet(twill::tcp_stream& client, const std::string& greeting, std::chrono::milliseconds delay) {
  twill::this_fiber::sleep_for(delay);
  client.write_all(greeting, "\n");
}

twill::task<> echo(twill::tcp_stream& client) {
  std::array<char, 512> buffer;
  while (const std::size_t size = co_await client.async_read(buffer)) {
    co_await client.async_write_all(std::span(buffer).first(size));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::string host = "127.0.0.1";
  std::uint16_t port = 7000;
  std::string greeting;
  unsigned delay = 0;
  example::command_line options("Sends back whatever it receives, until SIGINT or SIGTERM.");
  options.add("host", "ADDRESS", "where to listen", host);
  options.add("port", "N", "the port; 0 picks a free one", port);
  options.add("greeting", "TEXT", "a line to send each client first", greeting);
  options.add("delay", "MS", "how long to wait before the greeting", delay);
  options.parse(argc, argv);

  twill::signal_set stop{SIGINT, SIGTERM};
  auto listener = twill::tcp_listener::bind(host, port);
  std::cout << "listening on " << listener.local_endpoint() << '\n' << std::flush;

  const auto handler = [&](twill::tcp_stream client) -> twill::task<> {
    // This parks only the task, which keeps a stack until it next waits by co_await.
    if (!greeting.empty()) greet(client, greeting, std::chrono::milliseconds(delay));
    co_await echo(client);
  };

  // Leaving main destroys the handle, which cancels the server and so every connection.
  const auto server = twill::spawn([&] { twill::serve(listener, handler); });
  stop.wait();
} catch (const std::exception& error) {
  std::cerr << "task_echo_server: " << error.what() << '\n';
  return 1;
}
