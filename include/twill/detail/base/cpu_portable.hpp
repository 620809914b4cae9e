// Spinning, fences and access to the thread's state on any processor.
#pragma once

#include <cstddef>

namespace twill::detail {

inline constexpr std::size_t cache_line = 64;

/// Keeps a loop that only spins from being optimised away.
[[gnu::always_inline]] inline void cpu_relax() noexcept { asm volatile("" ::: "memory"); }

namespace cpu {

/// Whether an atomic read-modify-write orders all earlier stores before all later loads.
inline constexpr bool rmw_is_full_fence = false;

/// Out of line and opaque, so that no two calls are merged or moved across a switch.
void* thread_state_address() noexcept;

/// Adds to a 32-bit field of the thread's state. A signal's handler must leave the field as it found it.
template <std::size_t Field, int Amount>
[[gnu::always_inline]] inline void add_to_thread_state() noexcept {
  auto& field = *reinterpret_cast<unsigned*>(static_cast<std::byte*>(thread_state_address()) + Field);
  asm volatile("" ::: "memory");
  field += static_cast<unsigned>(Amount);
  asm volatile("" ::: "memory");
}

}  // namespace cpu
}  // namespace twill::detail
