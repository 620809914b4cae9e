// Spinning, fences and access to the thread's state on AArch64.
#pragma once

#include <cstddef>

namespace twill::detail {

inline constexpr std::size_t cache_line = 64;

/// Tells the processor that the caller is spinning. `yield` takes no time on most cores; this takes about as
/// long as x86's `pause`, which the counts of spins were chosen for.
[[gnu::always_inline]] inline void cpu_relax() noexcept { asm volatile("isb" ::: "memory"); }

namespace cpu {

/// Whether an atomic read-modify-write orders all earlier stores before all later loads.
inline constexpr bool rmw_is_full_fence = false;

/// Where `twill_thread_state` lies from the thread pointer, which is the same on every thread.
[[gnu::always_inline]] inline std::ptrdiff_t thread_state_offset() noexcept {
  std::ptrdiff_t offset;
  asm("adrp %0, :gottprel:twill_thread_state\n\t"
      "ldr %0, [%0, #:gottprel_lo12:twill_thread_state]"
      : "=r"(offset));
  return offset;
}

/// Volatile, so that no two reads of the thread pointer are merged or moved across a switch.
[[gnu::always_inline]] inline void* thread_state_address() noexcept {
  std::byte* thread_pointer;
  asm volatile("mrs %0, tpidr_el0" : "=r"(thread_pointer));
  return thread_pointer + thread_state_offset();
}

/// Adds to a 32-bit field of the thread's state. A signal may come between the load and the store, so its
/// handler must leave the field as it found it, and return on the same thread. A preemption does both.
template <std::size_t Field, int Amount>
[[gnu::always_inline]] inline void add_to_thread_state() noexcept {
  unsigned value;
  asm volatile(
      "ldr %w0, [%1, %2]\n\t"
      "add %w0, %w0, %3\n\t"
      "str %w0, [%1, %2]"
      : "=&r"(value)
      : "r"(thread_state_address()), "i"(Field), "i"(Amount)
      : "memory");
}

}  // namespace cpu
}  // namespace twill::detail
