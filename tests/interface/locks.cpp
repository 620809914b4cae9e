#include <mutex>

#include "program.hpp"

namespace {

twill::task<> use_mutex() {
  twill::mutex lock;
  lock.lock();
  check(!lock.try_lock());
  lock.unlock();
  const auto release = [&](bool taken) {
    check(taken);
    lock.unlock();
  };
  release(lock.try_lock_for(1h));
  release(lock.try_lock_until(far_off()));
  release(co_await lock.async_try_lock_for(1h));
  release(co_await lock.async_try_lock_until(far_off()));
  co_await lock.async_lock();
  lock.unlock();
}

twill::task<> use_recursive_mutex() {
  twill::recursive_mutex lock;
  lock.lock();
  check(lock.try_lock() && lock.try_lock_for(0s) && lock.try_lock_until(now()));
  co_await lock.async_lock();
  check(co_await lock.async_try_lock_for(0s));
  check(co_await lock.async_try_lock_until(now()));
  for (int holds = 7; holds > 0; --holds) lock.unlock();
}

twill::task<> use_shared_mutex() {
  twill::shared_mutex lock;
  lock.lock_shared();
  check(lock.try_lock_shared() && lock.try_lock_shared_for(0s) && lock.try_lock_shared_until(now()));
  co_await lock.async_lock_shared();
  check(co_await lock.async_try_lock_shared_for(0s));
  check(co_await lock.async_try_lock_shared_until(now()));
  for (int shares = 7; shares > 0; --shares) lock.unlock_shared();

  const auto release = [&](bool taken) {
    check(taken);
    lock.unlock();
  };
  lock.lock();
  release(!lock.try_lock());
  release(lock.try_lock_for(1h));
  release(lock.try_lock_until(far_off()));
  release(co_await lock.async_try_lock_for(1h));
  release(co_await lock.async_try_lock_until(far_off()));
  co_await lock.async_lock();
  lock.unlock();
}

twill::task<> use_condition_variable() {
  twill::mutex lock;
  twill::condition_variable changed;
  std::unique_lock held(lock);
  const auto yes = [] { return true; };
  changed.wait(held, yes);
  check(changed.wait_for(held, 0s, yes) && changed.wait_until(held, now(), yes));
  check(changed.wait_for(held, 0s) == std::cv_status::timeout);
  check(changed.wait_until(held, now()) == std::cv_status::timeout);
  co_await changed.async_wait(held, yes);
  check(co_await changed.async_wait_for(held, 0s, yes));
  check(co_await changed.async_wait_until(held, now(), yes));
  check(co_await changed.async_wait_for(held, 0s) == std::cv_status::timeout);
  check(co_await changed.async_wait_until(held, now()) == std::cv_status::timeout);

  int turn = 0;
  auto first = twill::spawn([&] {
    std::unique_lock mine(lock);
    turn = 1;
    twill::notify_all_at_fiber_exit(changed, std::move(mine));
  });
  while (turn != 1) changed.wait(held);
  auto second = twill::spawn([&] {
    const std::lock_guard mine(lock);
    turn = 2;
    twill::notify_all_at_fiber_exit(changed);
  });
  while (turn != 2) co_await changed.async_wait(held);
  changed.notify_one();
  changed.notify_all();
}

twill::task<> use_semaphore() {
  twill::semaphore permits(3);
  permits.release(4);
  permits.acquire();
  check(permits.try_acquire() && permits.try_acquire_for(0s) && permits.try_acquire_until(now()));
  co_await permits.async_acquire();
  check(co_await permits.async_try_acquire_for(0s));
  check(co_await permits.async_try_acquire_until(now()));
  check(!permits.try_acquire() && twill::semaphore::max() > 1 << 30);
}

}  // namespace

void use_locks() {
  twill::await(use_mutex());
  twill::await(use_recursive_mutex());
  twill::await(use_shared_mutex());
  twill::await(use_condition_variable());
  twill::await(use_semaphore());

  twill::once_flag once;
  int calls = 0;
  for (int round = 0; round < 2; ++round) twill::call_once(once, [&](int n) { calls += n; }, 1);
  check(calls == 1);
}
