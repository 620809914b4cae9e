// The stack switch for x86-64 System V.
//
// The switch is inline assembly that declares every register clobbered, so the compiler saves only
// what is live. It ends in an indirect jump: with no call or ret, return prediction stays in step.
// rbx and rbp are saved by hand, because compilers reserve them as frame and base pointers and either
// reject or mishandle their clobbers.
//
// A suspended stack, highest address first:
//
//   sp + 160  |=====================|  rsp before and after the switch
//             | red zone            |  128 bytes that a leaf function may be using; the scheduler leaves them
//             out
//   sp + 32   |---------------------|
//   sp + 24   | padding             |  keeps rsp's alignment
//   sp + 16   | rbp                 |
//   sp + 8    | rbx                 |
//   sp        | where to resume     |  <- the saved stack pointer
//
// A fresh stack, as its entry function finds it:
//
//   top       |=====================|  a multiple of 16
//   top - 8   | twill_stack_base + 1|  <- rsp; a return address whose unwind rule ends backtraces
//
// rsp always points into a real stack with nothing of value below it, so a signal may come at any
// instruction.
#pragma once

#include <cstddef>
#include <cstdint>

// clang takes the AVX-512 clobbers whatever the target. g++ takes them only where the registers exist.
#if defined(__AVX512F__) || defined(__clang__)
#define TWILL_AVX512_CLOBBERS                                                                        \
  "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25", "xmm26", \
      "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7",
#else
#define TWILL_AVX512_CLOBBERS
#endif

#if defined(__APX_F__)
#define TWILL_APX_CLOBBERS                                                                                 \
  "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27", "r28", "r29", "r30", \
      "r31",
#else
#define TWILL_APX_CLOBBERS
#endif

// All but rdi, rsi, rdx and r12, which carry operands.
#define TWILL_SWITCH_CLOBBERS                                                                             \
  "rax", "rcx", "r8", "r9", "r10", "r11", "r13", "r14", "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4",    \
      "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "st", \
      "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)", "st(7)", "mm0", "mm1", "mm2", "mm3", "mm4",   \
      "mm5", "mm6", "mm7", TWILL_AVX512_CLOBBERS TWILL_APX_CLOBBERS "cc", "memory"

// While rsp is not where the compiler left it, its unwind rules are wrong. A profiler that samples
// those instructions is told that the backtrace ends.
#if defined(__GCC_HAVE_DWARF2_CFI_ASM)
#define TWILL_UNWIND_OFF ".cfi_remember_state\n\t.cfi_undefined %%rip\n\t"
#define TWILL_UNWIND_ON ".cfi_restore_state\n"
#else
#define TWILL_UNWIND_OFF
#define TWILL_UNWIND_ON
#endif

// Saves the running context in (%r12), to resume at TWILL_RESUME_POINT.
#define TWILL_SAVE_CONTEXT            \
  "leaq -%c[frame](%%rsp), %%rsp\n\t" \
  "leaq 1f(%%rip), %%rax\n\t"         \
  "movq %%rax, (%%rsp)\n\t"           \
  "movq %%rbx, 8(%%rsp)\n\t"          \
  "movq %%rbp, 16(%%rsp)\n\t"         \
  "movq %%rsp, (%%r12)\n\t"
#if defined(__CET__)
#define TWILL_RESUME_POINT "1:\n\tendbr64"
#else
#define TWILL_RESUME_POINT "1:"
#endif

// Resumes the context whose saved stack pointer is in rsi.
#define TWILL_LOAD_CONTEXT           \
  "movq (%%rsi), %%rax\n\t"          \
  "movq 8(%%rsi), %%rbx\n\t"         \
  "movq 16(%%rsi), %%rbp\n\t"        \
  "leaq %c[frame](%%rsi), %%rsp\n\t" \
  "jmpq *%%rax\n\t"

// Enters the function in rdx, with the argument in rdi, on the stack whose top is in rsi.
#define TWILL_ENTER_STACK                            \
  "movq twill_stack_base@GOTPCREL(%%rip), %%rax\n\t" \
  "incq %%rax\n\t"                                   \
  "movq %%rsi, %%rsp\n\t"                            \
  "xorl %%ebp, %%ebp\n\t"                            \
  "pushq %%rax\n\t"                                  \
  "jmpq *%%rdx\n\t"

namespace twill::detail {

/// The first function on a stack. It never returns.
using context_entry = void (*)(void* argument);

namespace cpu {

/// What a function may use below its stack pointer.
inline constexpr std::size_t red_zone = 128;

/// What the switch puts below that.
inline constexpr std::size_t switch_frame_size = 32;

/// The compilers' stack probes are this far apart.
inline constexpr std::size_t least_stack_guard = std::size_t{4} << 10;

/// Suspends the caller, storing its stack pointer in `*save`, and resumes `target`.
template <std::size_t RedZone = red_zone>
[[gnu::always_inline]] inline void switch_stack(void** save, void* target) noexcept {
  register void** slot asm("r12") = save;
  asm volatile(TWILL_UNWIND_OFF TWILL_SAVE_CONTEXT TWILL_LOAD_CONTEXT TWILL_UNWIND_ON TWILL_RESUME_POINT
               : "+r"(slot), "+S"(target)
               : [frame] "i"(switch_frame_size + RedZone)
               : "rdi", "rdx", TWILL_SWITCH_CLOBBERS);
}

/// Trades places with the context in `*save`, in code that is inlined into users' functions. It must be
/// resumed through the same slot: every switch hands its slot's address over in r12, so here the
/// compiler may keep that register, and need not wait for the stack to reload it.
///
/// Under g++, a function with `target("avx512f")` in a file built without it has registers that the
/// clobbers cannot name. But g++ keeps no value in a call-clobbered register if it is live across a call
/// that may throw to a handler in the same function. So the switch is followed by a branch, never taken
/// and costing no instruction, to such a call.
[[gnu::always_inline]] inline void trade_stacks(void** save) noexcept {
  void* target = *save;
  register void** slot asm("r12") = save;
  asm volatile(TWILL_UNWIND_OFF TWILL_SAVE_CONTEXT TWILL_LOAD_CONTEXT TWILL_UNWIND_ON TWILL_RESUME_POINT
               : "+S"(target)
               : "r"(slot), [frame] "i"(switch_frame_size + red_zone)
               : "rdi", "rdx", TWILL_SWITCH_CLOBBERS);
#if !defined(__clang__) && !defined(__AVX512F__) && defined(__cpp_exceptions)
  asm goto("" : : : : never);
  return;
never:
  __attribute__((cold));
  try {
    void (*unknown)();
    asm volatile("" : "=r"(unknown));
    unknown();
  } catch (...) {
  }
#endif
}

/// Suspends the caller likewise, and runs `entry(argument)` on the stack below `top`.
template <std::size_t RedZone = red_zone>
[[gnu::always_inline]] inline void start_stack(void** save, void* top, context_entry entry,
                                               void* argument) noexcept {
  register void** slot asm("r12") = save;
  asm volatile(TWILL_UNWIND_OFF TWILL_SAVE_CONTEXT TWILL_ENTER_STACK TWILL_UNWIND_ON TWILL_RESUME_POINT
               : "+r"(slot), "+S"(top), "+d"(entry), "+D"(argument)
               : [frame] "i"(switch_frame_size + RedZone)
               : TWILL_SWITCH_CLOBBERS);
}

// The next two never return. They are not marked so, or AddressSanitizer would put a call before
// them, in the middle of an announced switch.

template <std::size_t RedZone = red_zone>
[[gnu::always_inline]] inline void leave_stack(void** save, void* target) noexcept {
  register void** slot asm("r12") = save;
  asm volatile(TWILL_UNWIND_OFF TWILL_LOAD_CONTEXT TWILL_UNWIND_ON
               :
               : "r"(slot), "S"(target), [frame] "i"(switch_frame_size + RedZone)
               : "memory");
}

[[gnu::always_inline]] inline void leave_and_start_stack(void* top, context_entry entry,
                                                         void* argument) noexcept {
  asm volatile(TWILL_UNWIND_OFF TWILL_ENTER_STACK TWILL_UNWIND_ON
               :
               : "S"(top), "d"(entry), "D"(argument)
               : "memory");
}

}  // namespace cpu

/// The floating-point control state that the ABI makes callee-saved: rounding, exception masks and
/// denormal handling.
struct fp_state {
  std::uint32_t mxcsr;
  std::uint16_t x87_control;

  [[gnu::always_inline]] static fp_state current() noexcept {
    fp_state state;
    asm volatile("stmxcsr %0\n\tfnstcw %1" : "=m"(state.mxcsr), "=m"(state.x87_control));
    return state;
  }

  /// What a process starts with.
  static constexpr fp_state initial() noexcept { return {0x1f80, 0x037f}; }

  [[gnu::always_inline]] void load() const noexcept {
    asm volatile("ldmxcsr %0\n\tfldcw %1" : : "m"(mxcsr), "m"(x87_control) : "memory");
  }

  /// Ignores the sticky exception flags, which ordinary arithmetic sets.
  constexpr bool same_control(fp_state other) const noexcept {
    constexpr std::uint32_t flags = 0x3f;
    return ((mxcsr ^ other.mxcsr) & ~flags) == 0 && x87_control == other.x87_control;
  }
};

}  // namespace twill::detail

#undef TWILL_AVX512_CLOBBERS
#undef TWILL_APX_CLOBBERS
#undef TWILL_SWITCH_CLOBBERS
#undef TWILL_UNWIND_OFF
#undef TWILL_UNWIND_ON
#undef TWILL_SAVE_CONTEXT
#undef TWILL_RESUME_POINT
#undef TWILL_LOAD_CONTEXT
#undef TWILL_ENTER_STACK
