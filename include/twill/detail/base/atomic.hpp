// The one seam through which twill uses atomics.
#pragma once

#include <atomic>

#include <twill/detail/base/cpu.hpp>

namespace twill::detail {

template <class T>
using atomic = std::atomic<T>;

inline constexpr std::memory_order relaxed = std::memory_order_relaxed;
inline constexpr std::memory_order acquire = std::memory_order_acquire;
inline constexpr std::memory_order release = std::memory_order_release;
inline constexpr std::memory_order acq_rel = std::memory_order_acq_rel;
inline constexpr std::memory_order seq_cst = std::memory_order_seq_cst;

/// Stops the compiler, but not the processor, from moving memory accesses across this point.
[[gnu::always_inline]] inline void compiler_fence() noexcept { asm volatile("" ::: "memory"); }

/// A full store-load fence, provided that it follows an atomic read-modify-write.
[[gnu::always_inline]] inline void fence_after_rmw() noexcept {
  if constexpr (cpu::rmw_is_full_fence) {
    compiler_fence();
  } else {
    std::atomic_thread_fence(seq_cst);
  }
}

/// Paces a loop that waits for another thread: spins at first, then gives up the processor, since
/// that thread may have been descheduled.
class backoff {
 public:
  void pause() noexcept;

 private:
  unsigned rounds_ = 0;
};

}  // namespace twill::detail
