// Conditions, and the lock made from one.
#include <co_comm.h>

#include <new>

#include "colib/thread_env.hpp"

using namespace twill::detail;
using namespace twill::detail::colib;

struct stCoCond_t {
  wait_list waiters;
};

namespace {

void wait_on(stCoCond_t& condition, twill::clock::time_point deadline, bool insistent) {
  if (routine* const self = suspendable_routine()) {
    loop_for(*self).begin(self->wait, deadline);
    self->wait.insistent = insistent;
    self->wait.queue_in(&condition.waiters);
  }
  co_yield_ct();  // It reports a caller that is no coroutine.
}

bool wake_oldest(stCoCond_t& condition) noexcept {
  const wait_link<>* const oldest = condition.waiters.front();
  if (oldest == nullptr) return false;
  event_loop& loop = *oldest->wait->loop;
  if (!loop.is_callers()) fatal("a condition or a clsCoMutex is being used by more than one thread");
  loop.signal(*oldest->wait);
  return true;
}

}  // namespace

stCoCond_t* co_cond_alloc() { return new (std::nothrow) stCoCond_t; }

int co_cond_free(stCoCond_t* cond) {
  if (cond == nullptr) return 0;
  while (const wait_link<>* const oldest = cond->waiters.front()) oldest->wait->queue_in(nullptr);
  delete cond;
  return 0;
}

int co_cond_timedwait(stCoCond_t* cond, int timeout_ms) {
  wait_on(*cond, timeout_ms > 0 ? deadline_after(std::chrono::milliseconds{timeout_ms}) : no_deadline, false);
  return 0;
}

int co_cond_signal(stCoCond_t* cond) {
  wake_oldest(*cond);
  return 0;
}

int co_cond_broadcast(stCoCond_t* cond) {
  while (wake_oldest(*cond)) {
  }
  return 0;
}

clsCoMutex::clsCoMutex() : waiters_(new stCoCond_t), locked_(false) {}
clsCoMutex::~clsCoMutex() { co_cond_free(waiters_); }

void clsCoMutex::CoLock() {
  if (std::exchange(locked_, true)) wait_on(*waiters_, no_deadline, true);
}

// The lock stays taken on its way to a waiter, so that nobody overtakes.
void clsCoMutex::CoUnLock() { locked_ = wake_oldest(*waiters_); }
