// libco's coroutines, event loop, conditions and hook flag. docs/from-libco.md is the manual.
//
// A coroutine stays on the thread that created it and is never preempted. Misuse prints its cause and
// aborts. These headers compile from C++98 on, and their names are libco's.
#pragma once

// NOLINTBEGIN(modernize-*, readability-identifier-naming)

#include <pthread.h>
#include <stdint.h>
#include <sys/poll.h>

struct stCoRoutine_t;
struct stShareStack_t;
struct stCoEpoll_t;
struct stCoCond_t;

typedef void* (*pfn_co_routine_t)(void*);
typedef int (*pfn_co_eventloop_t)(void*);

/// Where a coroutine's stack comes from.
struct stCoRoutineAttr_t {
  int stack_size;               ///< In bytes. 0 or less gives 128 KiB, and the most is 8 MiB.
  stShareStack_t* share_stack;  ///< If set, `stack_size` is ignored.

  stCoRoutineAttr_t() : stack_size(128 * 1024), share_stack(NULL) {}
} __attribute__((packed));

/// Stores an unstarted coroutine in `*co` and returns 0. A null `attr` means the defaults. If there is no
/// memory for it, stores null, sets `errno` and returns -1.
int co_create(stCoRoutine_t** co, const stCoRoutineAttr_t* attr, void* (*routine)(void*), void* arg);

/// Runs `co` until it yields, waits or ends. If it is waiting, that wait ends early; if it has ended,
/// nothing happens. Only the thread that created it may call this.
void co_resume(stCoRoutine_t* co);

/// Suspends the running coroutine until somebody calls `co_resume` on it.
void co_yield_ct();

#if __cplusplus <= 201703L && !defined(__cpp_impl_coroutine) && !defined(__cpp_coroutines)
/// The same as `co_yield_ct`. C++20 made the name a keyword.
// clang-format off
void co_yield(stCoRoutine_t* co);
// clang-format on
#endif

/// Frees a coroutine that is not running, and cancels its wait. Its locals are not destroyed.
void co_release(stCoRoutine_t* co);

/// Makes a suspended or ended coroutine unstarted, and cancels its wait. Its locals are not destroyed. It
/// keeps its routine, argument, hook flag, specific values and private environment.
void co_reset(stCoRoutine_t* co);

/// The running coroutine. Outside one it is a handle for the thread, or null before the thread's first
/// `co_create` or `co_get_epoll_ct`.
stCoRoutine_t* co_self();

/// Makes `count` stacks that coroutines take in rotation and share, each copying its frames aside for the
/// next. They last as long as the process. Sets `errno` and returns null if `count` or `stack_size` is out of
/// range, or there is no memory.
stShareStack_t* co_alloc_sharestack(int count, int stack_size);

/// The calling thread's event loop.
stCoEpoll_t* co_get_epoll_ct();

/// Resumes coroutines as their waits end, until `pfn(arg)` returns -1. `pfn` is called after each turn, and
/// about every millisecond when there is nothing to do. If it is null, the loop never returns.
void co_eventloop(stCoEpoll_t* ctx, pfn_co_eventloop_t pfn, void* arg);

/// poll(2) that suspends only the coroutine. Unless `timeout_ms` is 0, it goes through the event loop even if
/// a descriptor is ready. Outside a coroutine it blocks the thread.
int co_poll(stCoEpoll_t* ctx, struct pollfd fds[], nfds_t nfds, int timeout_ms);

/// Makes a condition for the coroutines of one thread, or returns null if there is no memory.
stCoCond_t* co_cond_alloc();

/// Frees a condition and returns 0. Those still waiting on it go on waiting for their timeouts.
int co_cond_free(stCoCond_t* cond);

/// Suspends until signalled or timed out, and returns 0 either way. A timeout of 0 or less is unlimited.
int co_cond_timedwait(stCoCond_t* cond, int timeout_ms);

/// Has the event loop resume the oldest waiter, if there is one. Returns 0 without suspending.
int co_cond_signal(stCoCond_t* cond);

/// The same for all the waiters, oldest first.
int co_cond_broadcast(stCoCond_t* cond);

/// Makes the running coroutine's blocking libc calls suspend it instead. The flag starts off and is not
/// inherited. It does nothing while `co_self` is null.
void co_enable_hook_sys();

/// Makes those calls the plain ones again.
void co_disable_hook_sys();

/// Reads the running coroutine's flag.
bool co_is_enable_sys_hook();

/// `pthread_setspecific` with a slot for each coroutine, whose value the key's destructor never sees.
int co_setspecific(pthread_key_t key, const void* value);

/// `pthread_getspecific` likewise.
void* co_getspecific(pthread_key_t key);

/// Names the environment variables of which each coroutine with hooks on has a value of its own, unset at
/// first. Only the first call counts.
void co_set_env_list(const char* name[], size_t cnt);

/// Does nothing.
void co_log_err(const char* fmt, ...);

// NOLINTEND(modernize-*, readability-identifier-naming)
