// Sends back whatever it receives. Each connection has a fiber, written as plain blocking code.

#include <array>
#include <csignal>
#include <cstdint>
#include <iostream>
#include <span>
#include <string>

#include <twill/serve.hpp>
#include <twill/signal_set.hpp>
#include <twill/tcp.hpp>

#include "support/command_line.hpp"

namespace {

void echo(twill::tcp_stream client) {
  std::array<char, 2048> buffer;
  while (const std::size_t size = client.read(buffer)) client.write_all(std::span(buffer).first(size));
}

}  // namespace

int main(int argc, char** argv) try {
  std::string host = "127.0.0.1";
  std::uint16_t port = 7000;
  example::command_line options("Sends back whatever it receives, until SIGINT or SIGTERM.");
  options.add("host", "ADDRESS", "where to listen", host);
  options.add("port", "N", "the port; 0 picks a free one", port);
  options.parse(argc, argv);

  twill::signal_set stop{SIGINT, SIGTERM};
  auto listener = twill::tcp_listener::bind(host, port);
  std::cout << "listening on " << listener.local_endpoint() << '\n' << std::flush;

  // Leaving main destroys the handle, which cancels the server and so every connection.
  const auto server = twill::spawn([&] { twill::serve(listener, echo); });
  stop.wait();
} catch (const std::exception& error) {
  std::cerr << "echo_server: " << error.what() << '\n';
  return 1;
}
