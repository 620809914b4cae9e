// A thread's signal mask.
#pragma once

#include <csignal>
#include <cstdint>

namespace twill::detail {

/// A set of signals as the kernel has it, in system calls and in a signal's frame. libc's is larger.
using signal_bits = std::uint64_t;

/// For the calling thread. Returns the mask that it had before.
inline sigset_t unblock_signal(int signal) noexcept {
  sigset_t only;
  sigset_t before;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, &before);
  return before;
}

}  // namespace twill::detail
