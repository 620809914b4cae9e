#include <twill/udp.hpp>

#include <twill/detail/io/socket_calls.hpp>

#include "io/sockets.hpp"
#include "io/system_calls.hpp"

namespace twill {
namespace {

using namespace detail;

// `system_call` is SYS_bind or SYS_connect. Neither waits on a UDP socket.
udp_socket open_udp(long system_call, endpoint where, std::error_code& error) {
  const socket_address address(where);
  owned_descriptor socket;
  call_result result = open_socket(address.family(), SOCK_DGRAM, socket);
  if (result == 0) result = sys::call(system_call, socket.ref().number(), address.data(), address.size);
  if (result == 0 && system_call == SYS_bind)
    result = query_endpoint(SYS_getsockname, socket.ref().number(), where);
  error = error_in(result);
  return error ? udp_socket() : socket_access::make<udp_socket>(std::move(socket), where);
}

udp_socket open_udp(long system_call, std::string_view host, std::uint16_t port, std::error_code& error) {
  return open_first(host, port, error, [&](const endpoint& where, std::error_code& failure) {
    return open_udp(system_call, where, failure);
  });
}

udp_socket open_udp(long system_call, std::string_view host, std::uint16_t port) {
  std::error_code error;
  udp_socket socket = open_udp(system_call, host, port, error);
  if (error)
    throw_io_error(error, system_call == SYS_bind ? "bind to" : "connect to", host_and_port(host, port));
  return socket;
}

std::size_t send_datagram(descriptor_ref socket, send_datagram_call call, std::error_code& error) {
  error = error_in(perform<io_operation<send_datagram_call>>(socket, tracking::announced, call));
  return error ? 0 : call.bytes.size();
}

}  // namespace

udp_socket udp_socket::bind(std::string_view host, std::uint16_t port) {
  return open_udp(SYS_bind, host, port);
}

udp_socket udp_socket::bind(std::string_view host, std::uint16_t port, std::error_code& error) {
  return open_udp(SYS_bind, host, port, error);
}

udp_socket udp_socket::bind(const endpoint& local) { return bind(local.address(), local.port()); }

udp_socket udp_socket::bind(const endpoint& local, std::error_code& error) {
  return open_udp(SYS_bind, local, error);
}

udp_socket udp_socket::connect(std::string_view host, std::uint16_t port) {
  return open_udp(SYS_connect, host, port);
}

udp_socket udp_socket::connect(std::string_view host, std::uint16_t port, std::error_code& error) {
  return open_udp(SYS_connect, host, port, error);
}

udp_socket udp_socket::connect(const endpoint& peer) { return connect(peer.address(), peer.port()); }

udp_socket udp_socket::connect(const endpoint& peer, std::error_code& error) {
  return open_udp(SYS_connect, peer, error);
}

udp_socket udp_socket::adopt(int fd) {
  owned_descriptor adopted = adopt_socket(fd, {"a UDP socket", true, SOCK_DGRAM, false});
  endpoint named;
  if (query_endpoint(SYS_getpeername, fd, named) != 0) query_endpoint(SYS_getsockname, fd, named);
  return {std::move(adopted), named};
}

datagram udp_socket::recv_from(mutable_buffer into) {
  std::error_code error;
  const datagram received = recv_from(into, error);
  if (received.size > into.size()) {
    throw_io_error(error, "receive",
                   "a datagram of " + std::to_string(received.size) + " bytes from " +
                       received.sender.to_string() + " into a buffer of " + std::to_string(into.size()));
  }
  check(error, "receive on the UDP socket for");
  return received;
}

datagram udp_socket::recv_from(mutable_buffer into, std::error_code& error) {
  if (into.empty()) throw_invalid_argument("cannot receive into an empty buffer");
  const off_stack<io_operation<receive_datagram_call>> operation(ref(), tracking::announced,
                                                                 receive_datagram_call{into});
  wait(*operation);
  error = error_in(operation->result());
  if (error) return {};
  const auto size = static_cast<std::size_t>(operation->result());
  if (size > into.size()) error = error_in(-EMSGSIZE);
  return {size, operation->call().sender};
}

std::size_t udp_socket::send_to(const_buffer bytes, const endpoint& peer) {
  std::error_code error;
  const std::size_t size = send_to(bytes, peer, error);
  if (error) throw_io_error(error, "send " + std::to_string(bytes.size()) + " bytes to", peer.to_string());
  return size;
}

std::size_t udp_socket::send_to(const_buffer bytes, const endpoint& peer, std::error_code& error) {
  return send_datagram(ref(), {bytes, &peer}, error);
}

std::size_t udp_socket::send(const_buffer bytes) {
  std::error_code error;
  const std::size_t size = send(bytes, error);
  check(error, "send on the UDP socket for");
  return size;
}

std::size_t udp_socket::send(const_buffer bytes, std::error_code& error) {
  return send_datagram(ref(), {bytes, nullptr}, error);
}

}  // namespace twill
