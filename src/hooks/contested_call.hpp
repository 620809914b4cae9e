// accept, and a read of a named pipe or a terminal, have no flag against blocking. A rival may take what poll
// has seen, and only a signal would then get the thread out of the kernel.
#pragma once

#include <csignal>

#include "hooks/descriptor_call.hpp"

namespace twill::detail::hooks {

/// While it lives, a system call that blocks this thread fails with EINTR within a millisecond. It does
/// nothing if the system has no timer or no real-time signal to spare.
class block_limit {
 public:
  block_limit() noexcept;
  block_limit(const block_limit&) = delete;
  block_limit& operator=(const block_limit&) = delete;
  ~block_limit();

 private:
  [[no_unique_address]] critical_section not_preempted_;  // Other fibers' calls must not be interrupted.
  int timer_ = -1;
  sigset_t mask_before_{};
};

/// Gives `take()`, a count or minus an errno value, if `source` has input. Gives -EAGAIN if it has none, or
/// if `take` blocks.
template <class Take>
long take_contested(descriptor_ref source, Take take) {
  if (source.entry == nullptr) return -ENOMEM;
  const block_limit limit;
  if (!source.is_open()) return -EBADF;
  const long result = poll_now(source.number(), POLLIN) != 0 ? take() : -EAGAIN;
  return result != -EINTR ? result : -EAGAIN;
}

}  // namespace twill::detail::hooks
