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
