// Registers and the cycle counter on x86-64.
#pragma once

#include <ucontext.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace twill::detail::cpu {

/// Rises at a constant rate, alike on all CPUs, and costs a third of reading the clock.
[[gnu::always_inline]] inline std::uint64_t ticks() noexcept { return __builtin_ia32_rdtsc(); }

/// By their DWARF numbers.
inline constexpr std::array register_names{"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
                                           "r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip"};

/// What is known of the registers, where an unwinding starts.
struct registers {
  static constexpr unsigned base_pointer = 3, frame_pointer = 6, stack_pointer = 7, program_counter = 16;

  void set(unsigned number, std::uintptr_t value) noexcept {
    values[number] = value;
    known |= 1U << number;
  }
  bool has(unsigned number) const noexcept { return (known >> number & 1U) != 0; }
  std::uintptr_t sp() const noexcept { return values[stack_pointer]; }
  std::uintptr_t pc() const noexcept { return values[program_counter]; }

  std::array<std::uintptr_t, register_names.size()> values{};
  std::uint32_t known = 0;
};

/// What a function may use below its stack pointer.
inline constexpr std::size_t red_zone = 128;

/// The words at a suspended context's stack pointer, and how far that is from its function's. See the picture
/// in switch_x86_64.hpp.
inline constexpr std::array saved_registers{registers::program_counter, registers::base_pointer,
                                            registers::frame_pointer};
inline constexpr std::size_t switch_frame_size = 160;

/// `frame` is a copy of the memory at `saved_sp`.
inline registers suspended_registers(std::uintptr_t saved_sp, const std::byte* frame) noexcept {
  std::array<std::uintptr_t, saved_registers.size()> words{};
  std::memcpy(words.data(), frame, sizeof words);
  registers found;
  for (std::size_t i = 0; i < words.size(); ++i) found.set(saved_registers[i], words[i]);
  found.set(registers::stack_pointer, saved_sp + switch_frame_size);
  return found;
}

/// From a signal handler's third argument.
inline registers interrupted_registers(const void* signal_context) noexcept {
  constexpr std::array places{REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
                              REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  const mcontext_t& machine = static_cast<const ucontext_t*>(signal_context)->uc_mcontext;
  registers found;
  for (unsigned i = 0; i < places.size(); ++i)
    found.set(i, static_cast<std::uintptr_t>(machine.gregs[places[i]]));
  return found;
}

}  // namespace twill::detail::cpu
