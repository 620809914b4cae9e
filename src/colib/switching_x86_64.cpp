// twill_colib_switch, which switching.cpp describes. A return address is no landing pad for indirect branch
// tracking, hence `notrack`.
asm(R"(
  .pushsection .text
  .globl twill_colib_switch
  .hidden twill_colib_switch
  .type twill_colib_switch, @function
  .p2align 4
twill_colib_switch:
  .cfi_startproc
  subq $8, %rsp
  .cfi_adjust_cfa_offset 8
  callq *%rdx
  movq 8(%rsp), %rcx
  addq $16, %rsp
  .cfi_adjust_cfa_offset -16
  .cfi_register %rip, %rcx
  notrack jmpq *%rcx
  .cfi_endproc
  .size twill_colib_switch, . - twill_colib_switch
  .popsection
)");
