// Forwards each connection to another address. The two directions end separately, so a client may finish its
// request with shutdown(2) and still get the answer. A reset on one side becomes a reset on the other.

#include <array>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>

#include <twill/scope.hpp>
#include <twill/serve.hpp>
#include <twill/signal_set.hpp>
#include <twill/tcp.hpp>

#include "support/command_line.hpp"

namespace {

struct destination {
  std::string host = "127.0.0.1";
  std::uint16_t port = 0;
  unsigned connect_timeout_ms = 10'000;
};

/// A stream that is reset unless it was closed first. Its peer must not take a broken transfer for a whole
/// one.
struct side {
  ~side() { stream.abort(); }
  twill::tcp_stream stream;
};

void relay(twill::tcp_stream& from, twill::tcp_stream& to) {
  std::array<char, 16 << 10> buffer;
  while (const std::size_t size = from.read(buffer)) to.write_all(std::span(buffer).first(size));
  to.shutdown_write();
}

void forward(twill::tcp_stream accepted, const destination& to) {
  side client{std::move(accepted)};
  side server{twill::with_timeout(std::chrono::milliseconds(to.connect_timeout_ms),
                                  [&] { return twill::tcp_stream::connect(to.host, to.port); })};
  try {
    client.stream.set_keep_alive();  // A peer that vanishes without a word is noticed in the end.
    server.stream.set_keep_alive();
    twill::with_scope([&](twill::scope& other_way) {
      other_way.spawn([&] { relay(server.stream, client.stream); });
      relay(client.stream, server.stream);
    });
  } catch (const std::system_error&) {
    return;  // Connections break all the time, and the reset tells the other side.
  }
  client.stream.close();
  server.stream.close();
}

}  // namespace

int main(int argc, char** argv) try {
  std::string host = "127.0.0.1";
  std::uint16_t port = 7002;
  destination to;
  example::command_line options("Forwards TCP connections, until SIGINT or SIGTERM.");
  options.add("host", "ADDRESS", "where to listen", host);
  options.add("port", "N", "the port; 0 picks a free one", port);
  options.add("to-host", "HOST", "the name or address to forward to", to.host);
  options.add("to-port", "N", "its port, which must be given", to.port);
  options.add("connect-timeout", "MS", "how long to wait for it to answer", to.connect_timeout_ms);
  options.parse(argc, argv);
  if (to.port == 0) throw std::invalid_argument("--to-port must name the port to forward to");

  twill::signal_set stop{SIGINT, SIGTERM};
  auto listener = twill::tcp_listener::bind(host, port);
  std::cout << "listening on " << listener.local_endpoint() << '\n' << std::flush;

  // Leaving main destroys the handle, which cancels the server and so every connection.
  const auto server = twill::spawn(
      [&] { twill::serve(listener, [&](twill::tcp_stream client) { forward(std::move(client), to); }); });
  stop.wait();
} catch (const std::exception& error) {
  std::cerr << "tcp_proxy: " << error.what() << '\n';
  return 1;
}
