#include <twill/detail/context/switch_x86_64.hpp>

#include <ucontext.h>

// The frame at the base of every stack. Nothing runs it: an entry function's return address points one
// byte in, and the undefined return address here tells unwinders and debuggers to stop.
asm(R"(
  .pushsection .text
  .globl twill_stack_base
  .type twill_stack_base, @function
twill_stack_base:
  .cfi_startproc
  .cfi_undefined %rip
  nop
  ud2
  .cfi_endproc
  .size twill_stack_base, . - twill_stack_base
  .popsection
)");

namespace twill::detail::cpu {

std::uintptr_t interrupted_sp(const void* signal_context) noexcept {
  return static_cast<std::uintptr_t>(
      static_cast<const ucontext_t*>(signal_context)->uc_mcontext.gregs[REG_RSP]);
}

std::uintptr_t interrupted_pc(const void* signal_context) noexcept {
  return static_cast<std::uintptr_t>(
      static_cast<const ucontext_t*>(signal_context)->uc_mcontext.gregs[REG_RIP]);
}

}  // namespace twill::detail::cpu
