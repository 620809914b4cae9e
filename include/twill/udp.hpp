#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <system_error>

#include <twill/buffer.hpp>
#include <twill/detail/io/socket_base.hpp>
#include <twill/endpoint.hpp>
#include <twill/io_error.hpp>

namespace twill {
namespace detail {
struct receive_datagram_call;
}

/// What `udp_socket::recv_from` received.
struct datagram {
  std::size_t size = 0;
  endpoint sender{};
};

/// A UDP socket. Any number of fibers and threads may send, receive and close at once.
///
/// Calls throw `std::system_error` on failure, unless they are given an `error` to set. Those that park throw
/// `cancelled`, and then have sent or taken nothing.
class udp_socket : public detail::socket_base {
 public:
  /// A socket that is not open.
  udp_socket() = default;

  /// Binds to a numeric address, or to the first address of a name that can be bound. Port 0 picks a free
  /// one. It parks only to look a name up.
  static udp_socket bind(std::string_view host, std::uint16_t port);
  static udp_socket bind(std::string_view host, std::uint16_t port, std::error_code& error);
  static udp_socket bind(const endpoint& local);
  static udp_socket bind(const endpoint& local, std::error_code& error);

  /// A socket on a free port that talks to one peer only, by `send` and `recv`.
  static udp_socket connect(std::string_view host, std::uint16_t port);
  static udp_socket connect(std::string_view host, std::uint16_t port, std::error_code& error);
  static udp_socket connect(const endpoint& peer);
  static udp_socket connect(const endpoint& peer, std::error_code& error);

  /// Takes over a UDP socket, and makes it non-blocking. If `fd` is something else it throws
  /// `std::invalid_argument` or `std::system_error`, and `fd` stays the caller's.
  static udp_socket adopt(int fd);

  /// Parks until a datagram comes. One larger than the buffer is `std::errc::message_size`, and only the part
  /// that fitted is kept; with `error`, the result then has its whole size. 65,535 bytes hold any datagram.
  /// An empty buffer is `std::invalid_argument`.
  datagram recv_from(mutable_buffer into);
  datagram recv_from(mutable_buffer into, std::error_code& error);
  std::size_t recv(mutable_buffer into) { return recv_from(into).size; }
  std::size_t recv(mutable_buffer into, std::error_code& error) { return recv_from(into, error).size; }

  /// Sends one datagram, and returns its size. Parks while the kernel has no room.
  std::size_t send_to(const_buffer bytes, const endpoint& peer);
  std::size_t send_to(const_buffer bytes, const endpoint& peer, std::error_code& error);
  std::size_t send(const_buffer bytes);
  std::size_t send(const_buffer bytes, std::error_code& error);

  /// The twins of those calls, for `co_await`. `error` is an optional `std::error_code&`.
  task<datagram> async_recv_from(mutable_buffer into, detail::error_sink error = {});
  task<std::size_t> async_recv(mutable_buffer into, detail::error_sink error = {});
  task<std::size_t> async_send_to(const_buffer bytes, endpoint peer, detail::error_sink error = {});
  task<std::size_t> async_send(const_buffer bytes, detail::error_sink error = {});

  endpoint local_endpoint() const { return bound_endpoint(); }

 private:
  friend struct detail::socket_access;
  udp_socket(detail::owned_descriptor opened, const endpoint& named) noexcept
      : socket_base(std::move(opened), {named}) {}

  datagram receive(mutable_buffer into, detail::error_sink error);

  // What a call gives, sets or throws once its system call has given `result`.
  datagram received(long result, const detail::receive_datagram_call& call, detail::error_sink error) const;
  std::size_t sent(long result, const_buffer bytes, const endpoint* peer, detail::error_sink error) const;
};

}  // namespace twill
