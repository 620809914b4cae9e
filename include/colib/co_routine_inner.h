// The parts of libco's inner header that programs use.
#pragma once

#include "co_routine.h"
#include "coctx.h"

// NOLINTBEGIN(readability-identifier-naming)

struct stCoRoutineEnv_t;

/// The visible part of a coroutine. Only `co_create` makes one.
struct stCoRoutine_t {
  pfn_co_routine_t pfn;  ///< Read when the coroutine starts, so it may be changed after `co_reset`.
  void* arg;             ///< Likewise.
  char cStart;           ///< It has been resumed since it was created or reset.
  char cEnd;             ///< Its routine has returned.
  char cIsMain;          ///< This is the handle of a thread.
  char cEnableSysHook;   ///< The flag of `co_enable_hook_sys`.
  char cIsShareStack;    ///< It runs on a stack from `co_alloc_sharestack`.
};

/// The same as `co_release`.
void co_free(stCoRoutine_t* co);

/// The same as `co_self`.
stCoRoutine_t* GetCurrThreadCo();

/// Gives the calling thread its state, unless it has some.
void co_init_curr_thread_env();

/// The calling thread's state, or null.
stCoRoutineEnv_t* co_get_curr_thread_env();

/// The same as `co_yield_ct`.
void co_yield_env(stCoRoutineEnv_t* env);

// NOLINTEND(readability-identifier-naming)
