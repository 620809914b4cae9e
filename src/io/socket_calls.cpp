#include <twill/detail/io/socket_calls.hpp>

#include <sys/uio.h>

#include <algorithm>

#include "io/socket_address.hpp"
#include "io/system_calls.hpp"

namespace twill::detail {
namespace {

constexpr int send_flags = MSG_DONTWAIT | MSG_NOSIGNAL;

call_result send_one(int fd, const_buffer bytes, const void* address, socklen_t address_size) noexcept {
  sys::kernel_read(bytes.data(), std::ssize(bytes));
  sys::before_sending();
  return sys::call_whole(SYS_sendto, fd, bytes.data(), bytes.size(), send_flags, address, address_size);
}

// Apart, so that only a fiber that gathers has the array on its stack.
[[gnu::noinline]] call_result send_several(int fd, const unsent_bytes& bytes) noexcept {
  iovec pieces[64];
  msghdr message{};
  message.msg_iov = pieces;
  message.msg_iovlen = std::min(bytes.pieces(), std::size(pieces));
  for (std::size_t i = 0; i < message.msg_iovlen; ++i) {
    const const_buffer piece = bytes.piece(i);
    sys::kernel_read(piece.data(), std::ssize(piece));
    pieces[i] = {const_cast<std::byte*>(piece.data()), piece.size()};
  }
  sys::before_sending();
  return sys::call_whole(SYS_sendmsg, fd, &message, send_flags);
}

call_result receive(int fd, mutable_buffer into, int flags, void* address, socklen_t* address_size) noexcept {
  const call_result result = sys::call_whole(SYS_recvfrom, fd, into.data(), into.size(), flags | MSG_DONTWAIT,
                                             address, address_size);
  if (result != -EAGAIN) sys::after_receiving();
  sys::kernel_wrote(into.data(), std::min(result, std::ssize(into)));
  return result;
}

// accept(2) passes on the network errors of the new connection, and says to treat them as a reason to retry.
bool concerns_only_the_connection(call_result result) noexcept {
  constexpr int errors[] = {ECONNABORTED, EPROTO, ENETDOWN,     ENOPROTOOPT,
                            EHOSTDOWN,    ENONET, EHOSTUNREACH, ENETUNREACH};
  return std::ranges::find(errors, -result) != std::end(errors);
}

}  // namespace

call_result receive_call::operator()(int fd) const noexcept { return receive(fd, into, 0, nullptr, nullptr); }

call_result send_call::operator()(int fd) const noexcept {
  if (bytes.pieces() == 1) return send_one(fd, bytes.piece(0), nullptr, 0);
  return send_several(fd, bytes);
}

call_result accept_call::operator()(int fd) noexcept {
  for (;;) {
    socket_address address;
    const call_result result =
        sys::call_whole(SYS_accept4, fd, address.data(), &address.size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (result >= 0) {
      sys::after_receiving();
      peer = address.to_endpoint();
      return own_descriptor(result, accepted);
    }
    if (!concerns_only_the_connection(result)) return result;
  }
}

call_result receive_datagram_call::operator()(int fd) noexcept {
  socket_address address;
  const call_result result = receive(fd, into, MSG_TRUNC, address.data(), &address.size);
  if (result >= 0) sender = address.to_endpoint();
  return result;
}

call_result send_datagram_call::operator()(int fd) const noexcept {
  if (to == nullptr) return send_one(fd, bytes, nullptr, 0);
  const socket_address address(*to);
  return send_one(fd, bytes, address.data(), address.size);
}

}  // namespace twill::detail
