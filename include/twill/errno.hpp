// Keeps `errno` right in a fiber that changes thread.
//
// libc defines `errno` as `(*__errno_location())` and declares that function const, so an optimiser
// calls it once and reuses the address, which after a wait may be another thread's. In code that
// follows this header, every use of `errno` looks the address up afresh.
//
// It has to precede inline functions that use `errno`, the standard library's included, which is why
// twill's build flags force-include it. For that reason it is plain C++98 and includes nothing (not
// even <cerrno>): feature macros at the top of a source file still take effect.
#pragma once

#if defined(__cplusplus) && !defined(__ASSEMBLER__)

extern "C" int* twill_libc_errno_location() __asm__("__errno_location");

namespace twill {  // NOLINT(modernize-concat-nested-namespaces)
namespace detail {

__attribute__((__nothrow__)) inline int* errno_location() {
  int* (*locate)() = &twill_libc_errno_location;
  __asm__ __volatile__("" : "+r"(locate));  // Hides which function this is, and so that it is const.
  return locate();
}

}  // namespace detail
}  // namespace twill

#pragma GCC system_header

// libc's declaration passes `void` and is left as it is; the call in `errno` passes nothing.
#define __errno_location(parameters) TWILL_ERRNO_LOCATION_##parameters
#define TWILL_ERRNO_LOCATION_void __errno_location(void)
#define TWILL_ERRNO_LOCATION_ ::twill::detail::errno_location()

#endif
