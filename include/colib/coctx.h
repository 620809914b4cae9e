// Raw contexts: a switch between stacks that the program provides, with no guard, and unknown to sanitizers.
#pragma once

// NOLINTBEGIN(modernize-*)

#include <stdlib.h>

typedef void* (*coctx_pfn_t)(void* s, void* s2);

/// A suspended flow of control.
struct coctx_t {
  void* regs[14];  ///< The library's.
  size_t ss_size;  ///< The size of the stack.
  char* ss_sp;     ///< Its lowest address.
};

/// Clears `ctx` and returns 0.
int coctx_init(coctx_t* ctx);

/// Makes `ctx`, whose stack has been set, call `pfn(s, s1)` when it is first switched to. That must never
/// return. Returns 0.
int coctx_make(coctx_t* ctx, coctx_pfn_t pfn, const void* s, const void* s1);

/// Suspends the caller into `from` and continues `to`.
extern "C" void coctx_swap(coctx_t* from, coctx_t* to);

// NOLINTEND(modernize-*)
