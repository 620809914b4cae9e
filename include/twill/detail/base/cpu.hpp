// Chooses between the files for x86-64, for AArch64 and for any processor, as cmake/cpu.cmake does. Exactly
// one of the TWILL_CPU_ macros is defined.
#pragma once

#if !defined(__LP64__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "twill: only 64-bit little-endian processors are supported."
#elif defined(__x86_64__) && !defined(TWILL_UCONTEXT)
#define TWILL_CPU_X86_64
#include <twill/detail/base/cpu_x86_64.hpp>
#elif defined(__aarch64__) && !defined(TWILL_UCONTEXT)
#define TWILL_CPU_AARCH64
#include <twill/detail/base/cpu_aarch64.hpp>
#else
#define TWILL_CPU_PORTABLE
#include <twill/detail/base/cpu_portable.hpp>
#endif
