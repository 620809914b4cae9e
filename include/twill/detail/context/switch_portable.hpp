// The stack switch for any processor, made of libc's ucontext calls. switch_x86_64.hpp says what each
// function does.
#pragma once

#include <cstddef>

namespace twill::detail {

/// The first function on a stack. It never returns.
using context_entry = void (*)(void* argument);

namespace cpu {

inline constexpr std::size_t red_zone = 0;
inline constexpr std::size_t switch_frame_size = 0;

/// No compiler's stack probes are further apart.
inline constexpr std::size_t least_stack_guard = std::size_t{64} << 10;

template <std::size_t = red_zone>
void switch_stack(void** save, void* target) noexcept;
template <std::size_t = red_zone>
void start_stack(void** save, void* top, context_entry entry, void* argument) noexcept;

[[gnu::always_inline]] inline void trade_stacks(void** save) noexcept { switch_stack(save, *save); }

// The next two never return. They are not marked so, or AddressSanitizer would put a call before them, in the
// middle of an announced switch.
template <std::size_t = red_zone>
void leave_stack(void** save, void* target) noexcept;
void leave_and_start_stack(void* top, context_entry entry, void* argument) noexcept;

}  // namespace cpu

/// The floating-point control state that <cfenv> can tell: not the handling of denormals.
struct fp_state {
  int rounding;
  int traps;

  static fp_state current() noexcept;

  /// What a process starts with.
  static fp_state initial() noexcept;

  void load() const noexcept;

  constexpr bool same_control(fp_state other) const noexcept {
    return rounding == other.rounding && traps == other.traps;
  }
};

}  // namespace twill::detail
