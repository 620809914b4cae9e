// vfork runs no atfork handler, so the hooks learn of it here.
#include "hooks/caller.hpp"

namespace twill::detail::hooks {
namespace {

// The mark may outlast a vfork, and the child of a later fork is no vfork's.
[[gnu::constructor(101)]] void forget_vfork_after_fork() noexcept {
  pthread_atfork(nullptr, nullptr, [] { settings.vforked_by = 0; });
}

}  // namespace

void link_vfork() noexcept {}

extern "C" [[gnu::used, gnu::visibility("hidden")]] void* twill_before_vfork() noexcept {
  if (!in_vfork_child()) settings.vforked_by = getpid();
  return reinterpret_cast<void*>(+libc::vfork);
}

}  // namespace twill::detail::hooks

// It has to jump to libc's and leave no frame, as the child would overwrite that before the parent returned.
asm(R"(
  .pushsection .text
  .globl vfork
  .type vfork, @function
vfork:
  .cfi_startproc
  endbr64
  sub $8, %rsp
  .cfi_adjust_cfa_offset 8
  call twill_before_vfork
  add $8, %rsp
  .cfi_adjust_cfa_offset -8
  jmp *%rax
  .cfi_endproc
  .size vfork, . - vfork
  .popsection
)");
