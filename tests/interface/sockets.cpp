#include <sys/socket.h>

#include <array>
#include <vector>

#include "program.hpp"

static_assert(std::movable<twill::tcp_stream> && std::movable<twill::tcp_listener> &&
              std::movable<twill::unix_stream> && std::movable<twill::unix_listener> &&
              std::movable<twill::udp_socket> && std::regular<twill::endpoint> &&
              std::regular<twill::unix_endpoint>);

namespace {

const char* const loopback = "127.0.0.1";

twill::task<> use_addresses() {
  const twill::endpoint web(loopback, 80);
  std::ostringstream text;
  text << web << ' ' << twill::unix_endpoint("path");
  check(text.str() == "127.0.0.1:80 path" && web.to_string() == "127.0.0.1:80" && !web.is_v6());
  check(web.address() == loopback && web.port() == 80 && std::is_lt(twill::endpoint() <=> web));
  check(twill::endpoint::parse(loopback, 80) == web);
  check(twill::unix_endpoint().address().empty() && twill::unix_endpoint("path").to_string() == "path");

  std::error_code error;
  check(twill::resolve(loopback, 80).at(0) == web && twill::resolve(loopback, 80, error).at(0) == web);
  const std::vector<twill::endpoint> found = co_await twill::async_resolve(loopback, 80);
  check(found.at(0) == web);
  for (const twill::io_errc code :
       {twill::io_errc::unexpected_end, twill::io_errc::line_too_long, twill::io_errc::host_not_found,
        twill::io_errc::resolver_busy, twill::io_errc::resolver_failed}) {
    check(twill::make_error_code(code) == code);
  }
}

twill::task<> use_tcp() {
  const twill::endpoint any_port(loopback, 0);
  const twill::listen_options options{.backlog = 64, .reuse_port = true, .v6_only = false};
  std::error_code error;
  check(twill::tcp_listener::bind(any_port).is_open() && twill::tcp_listener::bind(loopback, 0).is_open());
  check(twill::tcp_listener::bind(any_port, options, error).is_open());
  twill::tcp_listener listener;
  listener = twill::tcp_listener::adopt(twill::tcp_listener::bind(loopback, 0, options, error).release());

  const twill::endpoint server = listener.local_endpoint();
  const std::array<twill::endpoint, 1> servers{server};
  std::vector<twill::tcp_stream> clients;
  clients.push_back(twill::tcp_stream::connect(loopback, server.port()));
  clients.push_back(twill::tcp_stream::connect(loopback, server.port(), error));
  clients.push_back(twill::tcp_stream::connect(server));
  clients.push_back(twill::tcp_stream::connect(server, error));
  clients.push_back(twill::tcp_stream::connect(servers));
  clients.push_back(twill::tcp_stream::connect(servers, error));
  clients.push_back(co_await twill::tcp_stream::async_connect(loopback, server.port()));
  clients.push_back(co_await twill::tcp_stream::async_connect(server));
  clients.push_back(co_await twill::tcp_stream::async_connect(servers, error));
  for (const twill::tcp_stream& client : clients) check(client.peer_endpoint() == server);

  check(listener.accept().is_open() && listener.accept(error).is_open());
  twill::tcp_stream stream;
  stream = co_await listener.async_accept();
  stream = twill::tcp_stream::adopt(stream.release());
  stream.set_no_delay(false);
  stream.set_keep_alive(twill::keep_alive_options{.idle = 60s, .interval = 10s, .probes = 3});
  stream.set_receive_buffer_size(1 << 16);
  stream.set_send_buffer_size(1 << 16);
  check(stream.option<bool>(SOL_SOCKET, SO_KEEPALIVE) && stream.local_endpoint() == server);
  stream.set_option(SOL_SOCKET, SO_KEEPALIVE, false);
  stream.abort();

  twill::serve(
      listener, [&](twill::tcp_stream&) { listener.close(); },
      twill::serve_options{.max_connections = 1,
                           .on_error = [](std::exception_ptr) { check(false); },
                           .fiber = {.name = "client"}});
}

twill::task<> use_unix_sockets() {
  const twill::unix_endpoint where = scratch("socket");
  std::error_code error;
  twill::unix_listener listener;
  listener = twill::unix_listener::adopt(twill::unix_listener::bind(where).release());
  check(!twill::unix_listener::bind(where, {}, error).is_open() && listener.local_endpoint() == where);

  twill::unix_stream client;
  client = twill::unix_stream::adopt(twill::unix_stream::connect(where).release());
  check(client.peer_endpoint() == where && listener.accept().local_endpoint() == where);
  client = twill::unix_stream::connect(where, error);
  check(listener.accept(error).is_open());
  client = co_await twill::unix_stream::async_connect(where);
  const twill::unix_stream accepted = co_await listener.async_accept();
  check(accepted.is_open());
}

twill::task<> use_udp() {
  const twill::endpoint any_port(loopback, 0);
  std::error_code error;
  check(twill::udp_socket::bind(any_port).is_open() && twill::udp_socket::bind(any_port, error).is_open());
  check(twill::udp_socket::bind(loopback, 0, error).is_open());
  twill::udp_socket socket;
  socket = twill::udp_socket::adopt(twill::udp_socket::bind(loopback, 0).release());

  const twill::endpoint self = socket.local_endpoint();
  check(twill::udp_socket::connect(loopback, self.port()).send("a") == 1);
  check(twill::udp_socket::connect(loopback, self.port(), error).send("a", error) == 1);
  check(twill::udp_socket::connect(self).send_to("a", self) == 1);
  twill::udp_socket client = twill::udp_socket::connect(self, error);
  check(co_await client.async_send("a") == 1);
  check(socket.send_to("a", self, error) == 1);
  check(co_await socket.async_send_to("a", self) == 1);

  std::array<char, 8> room{};
  check(socket.recv(room) == 1 && socket.recv(room, error) == 1);
  check(socket.recv_from(room).size == 1 && socket.recv_from(room, error).size == 1);
  check(co_await socket.async_recv(room) == 1);
  const twill::datagram last = co_await socket.async_recv_from(room);
  check(last.sender.address() == loopback);
}

}  // namespace

void use_sockets() {
  twill::await(use_addresses());
  twill::await(use_tcp());
  twill::await(use_unix_sockets());
  twill::await(use_udp());
}
