// The stack switch for AArch64.
//
// The switch is inline assembly that declares every register clobbered, so the compiler saves only what is
// live. That includes d8 to d15 and the link register, which the function that switches therefore keeps in
// its own frame, signed if it signs return addresses. The switch ends in an indirect branch: with no call or
// return, return prediction stays in step. x19 and x29 are saved by hand, because compilers reserve them as
// base and frame pointers.
//
// A suspended stack, highest address first:
//
//   sp + 32   |=====================|  sp before and after the switch; there is no red zone
//   sp + 24   | padding             |  keeps sp a multiple of 16
//   sp + 16   | x29                 |
//   sp + 8    | x19                 |
//   sp        | where to resume     |  <- the saved stack pointer
//
// An entry function finds sp at the top of its stack, x29 zero, and in x30 twill_stack_base + 4, a return
// address whose unwind rule ends backtraces.
//
// sp always points into a real stack with nothing of value below it, so a signal may come at any instruction.
#pragma once

#include <cstddef>
#include <cstdint>

// All but x0 to x3, which carry operands. The v registers are part of SVE's z registers. Its predicates are
// always named, since a single function may target SVE.
#define TWILL_SWITCH_CLOBBERS                                                                               \
  "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x20", \
      "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x30", "v0", "v1", "v2", "v3", "v4", "v5",    \
      "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20",  \
      "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31", "p0", "p1", "p2", "p3",  \
      "p4", "p5", "p6", "p7", "p8", "p9", "p10", "p11", "p12", "p13", "p14", "p15", "cc", "memory"

// While sp is not where the compiler left it, its unwind rules are wrong. A profiler that samples those
// instructions is told that the backtrace ends.
#if defined(__GCC_HAVE_DWARF2_CFI_ASM)
#define TWILL_UNWIND_OFF ".cfi_remember_state\n\t.cfi_undefined x30\n\t"
#define TWILL_UNWIND_ON ".cfi_restore_state\n"
#else
#define TWILL_UNWIND_OFF
#define TWILL_UNWIND_ON
#endif

// Saves the running context in [x3], to resume at TWILL_RESUME_POINT.
#define TWILL_SAVE_CONTEXT       \
  "adr x9, 1f\n\t"               \
  "stp x9, x19, [sp, #-32]!\n\t" \
  "str x29, [sp, #16]\n\t"       \
  "mov x9, sp\n\t"               \
  "str x9, [x3]\n\t"

// `bti j`, spelt so that any assembler takes it. It is there whatever the flags, since a function's attribute
// may turn branch protection on, and does nothing where that is off.
#define TWILL_RESUME_POINT "1:\n\thint #36"

// Resumes the context whose saved stack pointer is in x1.
#define TWILL_LOAD_CONTEXT \
  "ldp x9, x19, [x1]\n\t"  \
  "ldr x29, [x1, #16]\n\t" \
  "add sp, x1, #32\n\t"    \
  "br x9\n\t"

// Enters the function in x2, with the argument in x0, on the stack whose top is in x1. A function's landing
// pad accepts a branch only through x16 or x17.
#define TWILL_ENTER_STACK                           \
  "adrp x30, :got:twill_stack_base\n\t"             \
  "ldr x30, [x30, #:got_lo12:twill_stack_base]\n\t" \
  "add x30, x30, #4\n\t"                            \
  "mov sp, x1\n\t"                                  \
  "mov x29, xzr\n\t"                                \
  "mov x16, x2\n\t"                                 \
  "br x16\n\t"

namespace twill::detail {

/// The first function on a stack. It never returns.
using context_entry = void (*)(void* argument);

namespace cpu {

inline constexpr std::size_t red_zone = 0;
inline constexpr std::size_t switch_frame_size = 32;

/// The compilers' stack probes are this far apart.
inline constexpr std::size_t least_stack_guard = std::size_t{64} << 10;

/// Suspends the caller, storing its stack pointer in `*save`, and resumes `target`.
template <std::size_t = red_zone>
[[gnu::always_inline]] inline void switch_stack(void** save, void* target) noexcept {
  register void* to asm("x1") = target;
  register void** slot asm("x3") = save;
  asm volatile(TWILL_UNWIND_OFF TWILL_SAVE_CONTEXT TWILL_LOAD_CONTEXT TWILL_UNWIND_ON TWILL_RESUME_POINT
               : "+r"(to), "+r"(slot)
               :
               : "x0", "x2", TWILL_SWITCH_CLOBBERS);
}

/// Trades places with the context in `*save`. It must be resumed through the same slot: every switch hands
/// its slot's address over in x3, so here the compiler may keep that register.
[[gnu::always_inline]] inline void trade_stacks(void** save) noexcept {
  void* const target = *save;
  register void* to asm("x1") = target;
  register void** slot asm("x3") = save;
  asm volatile(TWILL_UNWIND_OFF TWILL_SAVE_CONTEXT TWILL_LOAD_CONTEXT TWILL_UNWIND_ON TWILL_RESUME_POINT
               : "+r"(to)
               : "r"(slot)
               : "x0", "x2", TWILL_SWITCH_CLOBBERS);
}

/// Suspends the caller likewise, and runs `entry(argument)` on the stack below `top`.
template <std::size_t = red_zone>
[[gnu::always_inline]] inline void start_stack(void** save, void* top, context_entry entry,
                                               void* argument) noexcept {
  register void* first asm("x0") = argument;
  register void* to asm("x1") = top;
  register context_entry function asm("x2") = entry;
  register void** slot asm("x3") = save;
  asm volatile(TWILL_UNWIND_OFF TWILL_SAVE_CONTEXT TWILL_ENTER_STACK TWILL_UNWIND_ON TWILL_RESUME_POINT
               : "+r"(first), "+r"(to), "+r"(function), "+r"(slot)
               :
               : TWILL_SWITCH_CLOBBERS);
}

// The next two never return. They are not marked so, or AddressSanitizer would put a call before them, in the
// middle of an announced switch.

template <std::size_t = red_zone>
[[gnu::always_inline]] inline void leave_stack(void** save, void* target) noexcept {
  register void* to asm("x1") = target;
  register void** slot asm("x3") = save;
  asm volatile(TWILL_UNWIND_OFF TWILL_LOAD_CONTEXT TWILL_UNWIND_ON : : "r"(to), "r"(slot) : "memory");
}

[[gnu::always_inline]] inline void leave_and_start_stack(void* top, context_entry entry,
                                                         void* argument) noexcept {
  register void* first asm("x0") = argument;
  register void* to asm("x1") = top;
  register context_entry function asm("x2") = entry;
  asm volatile(TWILL_UNWIND_OFF TWILL_ENTER_STACK TWILL_UNWIND_ON
               :
               : "r"(first), "r"(to), "r"(function)
               : "memory");
}

}  // namespace cpu

/// The floating-point control state that the ABI makes callee-saved: rounding, traps and denormal handling.
struct fp_state {
  std::uint64_t fpcr;

  [[gnu::always_inline]] static fp_state current() noexcept {
    fp_state state;
    asm volatile("mrs %0, fpcr" : "=r"(state.fpcr));
    return state;
  }

  /// What a process starts with.
  static constexpr fp_state initial() noexcept { return {0}; }

  /// Writing the register stalls some cores even if nothing changes.
  [[gnu::always_inline]] void load() const noexcept {
    if (!same_control(current())) asm volatile("msr fpcr, %0" : : "r"(fpcr) : "memory");
  }

  constexpr bool same_control(fp_state other) const noexcept { return fpcr == other.fpcr; }
};

}  // namespace twill::detail

#undef TWILL_SWITCH_CLOBBERS
#undef TWILL_UNWIND_OFF
#undef TWILL_UNWIND_ON
#undef TWILL_SAVE_CONTEXT
#undef TWILL_RESUME_POINT
#undef TWILL_LOAD_CONTEXT
#undef TWILL_ENTER_STACK
