#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <cstddef>
#include <span>

namespace twill::detail::hooks {

/// The caller's buffers, which it never changes. It reads them only once some bytes are done, when the kernel
/// has checked them, so that a bad pointer is EFAULT and no crash.
class pieces {
 public:
  pieces(const iovec* first, std::size_t count) noexcept : first_(first), count_(count) {}

  /// The buffers for the next try. What is left of one that is partly done goes alone.
  std::span<const iovec> after(std::size_t done) noexcept {
    if (done == 0) return {first_, count_};
    std::span<const iovec> rest(first_, count_);
    for (; !rest.empty() && done >= rest.front().iov_len; rest = rest.subspan(1))
      done -= rest.front().iov_len;
    if (done == 0 || rest.empty()) return rest;
    partial_ = {static_cast<std::byte*>(rest.front().iov_base) + done, rest.front().iov_len - done};
    return {&partial_, 1};
  }

  bool go_beyond(std::size_t done) noexcept { return !after(done).empty(); }

 private:
  const iovec* first_;
  std::size_t count_;
  iovec partial_{};
};

inline void aim_at(msghdr& message, std::span<const iovec> buffers) noexcept {
  message.msg_iov = const_cast<iovec*>(buffers.data());
  message.msg_iovlen = buffers.size();
}

}  // namespace twill::detail::hooks
