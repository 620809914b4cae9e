# Sets TWILL_CPU to the suffix of the processor-specific sources: x86_64, aarch64 or portable. The headers make the
# same choice in detail/base/cpu.hpp.

option(TWILL_UCONTEXT "Switch with ucontext and use no assembly, even on x86-64 or AArch64" OFF)

include(CheckCXXSymbolExists)
# The compiler's own macros, since CMAKE_SYSTEM_PROCESSOR has many spellings and ignores flags such as --target.
check_cxx_symbol_exists(__x86_64__ "" TWILL_TARGETS_X86_64)
if(NOT TWILL_TARGETS_X86_64)
  check_cxx_symbol_exists(__aarch64__ "" TWILL_TARGETS_AARCH64)
endif()

if(TWILL_TARGETS_X86_64 AND NOT TWILL_UCONTEXT)
  set(TWILL_CPU x86_64)
elseif(TWILL_TARGETS_AARCH64 AND NOT TWILL_UCONTEXT)
  set(TWILL_CPU aarch64)
else()
  set(TWILL_CPU portable)
  message(STATUS "twill: switching with ucontext, which is slower and has no preemption or backtraces")
endif()
