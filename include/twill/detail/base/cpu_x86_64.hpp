// Spinning, fences and access to the thread's state on x86-64.
#pragma once

#include <cstddef>

namespace twill::detail {

inline constexpr std::size_t cache_line = 64;

/// Tells the processor that the caller is spinning.
[[gnu::always_inline]] inline void cpu_relax() noexcept { __builtin_ia32_pause(); }

namespace cpu {

/// Whether an atomic read-modify-write orders all earlier stores before all later loads.
inline constexpr bool rmw_is_full_fence = true;

/// Where `twill_thread_state` lies from the thread pointer. That is the same on every thread, so the
/// optimiser is free to reuse it, and in an executable the linker makes it a constant.
[[gnu::always_inline]] inline std::ptrdiff_t thread_state_offset() noexcept {
  std::ptrdiff_t offset;
  asm("movq twill_thread_state@gottpoff(%%rip), %0" : "=r"(offset));
  return offset;
}

/// Volatile, so that no two reads of the thread pointer are merged or moved across a switch.
[[gnu::always_inline]] inline void* thread_state_address() noexcept {
  void* address;
  asm volatile(
      "movq twill_thread_state@gottpoff(%%rip), %0\n\t"
      "addq %%fs:0, %0"
      : "=r"(address)
      :
      : "cc");
  return address;
}

/// Adds to a 32-bit field of the thread's state in one instruction, which no signal can split.
template <std::size_t Field, int Amount>
[[gnu::always_inline]] inline void add_to_thread_state() noexcept {
  asm volatile("addl %2, %%fs:%c1(%0)"
               :
               : "r"(thread_state_offset()), "i"(Field), "i"(Amount)
               : "cc", "memory");
}

}  // namespace cpu
}  // namespace twill::detail
