// tests/colib/programs has libco programs in C++98, which also use `co_yield`.
#include <co_closure.h>
#include <co_comm.h>
#include <co_routine.h>
#include <co_routine_inner.h>
#include <co_routine_specific.h>
#include <co_twill.h>
#include <coctx.h>

#include <vector>

#include "program.hpp"

namespace {

struct visit_count {
  int value;
};
CO_ROUTINE_SPECIFIC(visit_count, visits)

void* take_steps(void* condition) {
  co_enable_hook_sys();
  check(co_is_enable_sys_hook() && co_self()->cEnableSysHook != 0 && GetCurrThreadCo() == co_self());
  co_disable_hook_sys();
  check(++visits->value == 1);
  clsCoMutex lock;
  lock.CoLock();
  lock.CoUnLock();
  const clsSmartLock guard(&lock);

  co_yield_ct();
  stCoRoutineEnv_t* const env = co_get_curr_thread_env();
  co_yield_env(env);
  check(co_cond_timedwait(static_cast<stCoCond_t*>(condition), 0) == 0);
  check(co_poll(co_get_epoll_ct(), nullptr, 0, 1) == 0);
  return nullptr;
}

void use_routines() {
  co_init_curr_thread_env();
  stCoCond_t* const condition = co_cond_alloc();
  stShareStack_t* const stacks = co_alloc_sharestack(1, 128 << 10);
  stCoRoutineAttr_t attributes;
  attributes.stack_size = 0;
  attributes.share_stack = stacks;
  const pfn_co_routine_t body = take_steps;
  stCoRoutine_t* routine = nullptr;
  check(co_create(&routine, &attributes, body, condition) == 0);
  check(routine->pfn == body && routine->arg == condition && routine->cIsShareStack && !routine->cIsMain);

  for (int step = 0; step < 3; ++step) co_resume(routine);
  check(co_cond_signal(condition) == 0 && co_cond_broadcast(condition) == 0);
  const pfn_co_eventloop_t until_end = [](void* co) {
    return static_cast<stCoRoutine_t*>(co)->cEnd ? -1 : 0;
  };
  stCoEpoll_t* const loop = co_get_epoll_ct();
  co_eventloop(loop, until_end, routine);
  co_reset(routine);
  check(!routine->cStart && co_cond_free(condition) == 0);
  co_release(routine);
  check(co_create(&routine, nullptr, nullptr, nullptr) == 0);
  co_free(routine);

  pthread_key_t key{};
  check(pthread_key_create(&key, nullptr) == 0 && co_setspecific(key, &key) == 0 &&
        co_getspecific(key) == &key);
  const char* names[] = {"PRIVATE"};
  co_set_env_list(names, 1);
  co_log_err("%s", "nothing");
  co_use_posix_hooks();
}

void use_closures() {
  int total = 0;
  co_ref(outer, total);
  co_func(add_one, outer) { ++outer.total; }
  co_func_end;
  add_one closure(outer);
  static_cast<stCoClosure_t&>(closure).exec();
  check(total == 1);
}

void use_raw_contexts() {
  coctx_t caller;
  coctx_t callee;
  check(coctx_init(&caller) == 0 && coctx_init(&callee) == 0 && callee.regs[0] == nullptr);
  std::vector<char> stack(128 << 10);
  callee.ss_size = stack.size();
  callee.ss_sp = stack.data();
  const coctx_pfn_t go_back = [](void* self, void* other) -> void* {
    coctx_swap(static_cast<coctx_t*>(self), static_cast<coctx_t*>(other));
    std::abort();
  };
  check(coctx_make(&callee, go_back, &callee, &caller) == 0);
  coctx_swap(&caller, &callee);
}

}  // namespace

void use_libco() {
  use_routines();
  use_closures();
  use_raw_contexts();
}
