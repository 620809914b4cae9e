#include <twill/condition_variable.hpp>

#include <memory>
#include <shared_mutex>
#include <thread>

#include <twill/fiber_local.hpp>
#include <twill/semaphore.hpp>
#include <twill/shared_mutex.hpp>

#include "sync/parking.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;

TWILL_WORKER_SUITE(conditions);

enum class ending { notified, timed_out, cancelled };

struct room {
  /// Waits once, and checks that the lock is held afterwards.
  ending wait(clock::duration timeout = ages) {
    std::unique_lock guard(lock);
    ending result = ending::cancelled;
    try {
      const bool notified = changed->wait_for(guard, timeout) == std::cv_status::no_timeout;
      result = notified ? ending::notified : ending::timed_out;
    } catch (const cancelled&) {
    }
    EXPECT_NO_THROW(guard.unlock());
    return result;
  }

  fiber<ending> spawn_waiter() {
    return spawn_parked([this] { return wait(); });
  }

  mutex lock;
  std::unique_ptr<condition_variable> changed = std::make_unique<condition_variable>();
};

TEST_P(conditions, notify_one_wakes_the_oldest_and_notify_all_the_rest) {
  run([] {
    room here;
    here.changed->notify_all();
    fiber<ending> waiters[] = {here.spawn_waiter(), here.spawn_waiter(), here.spawn_waiter()};
    here.changed->notify_one();
    EXPECT_EQ(waiters[0].join(), ending::notified);
    EXPECT_EQ(waiters[1].state(), fiber_state::waiting);
    EXPECT_EQ(waiters[2].state(), fiber_state::waiting);
    here.changed->notify_all();
    EXPECT_EQ(waiters[1].join(), ending::notified);
    EXPECT_EQ(waiters[2].join(), ending::notified);
  });
}

TEST_P(conditions, the_predicate_is_tested_first_and_last) {
  run([] {
    mutex lock;
    condition_variable changed;
    std::unique_lock guard(lock);
    changed.wait(guard, [] { return true; });
    EXPECT_TRUE(changed.wait_for(guard, ages, [] { return true; }));
    EXPECT_FALSE(changed.wait_for(guard, 100us, [] { return false; }));
    int calls = 0;
    EXPECT_TRUE(changed.wait_until(guard, clock::now(), [&] { return ++calls == 2; }));
    EXPECT_EQ(changed.wait_until(guard, std::chrono::system_clock::now()), std::cv_status::timeout);
  });
}

TEST_P(conditions, a_timeout_does_not_affect_later_waits) {
  run([] {
    room here;
    EXPECT_EQ(here.wait(100us), ending::timed_out);
    auto later = here.spawn_waiter();
    here.changed->notify_one();
    EXPECT_EQ(later.join(), ending::notified);
  });
}

TEST_P(conditions, with_timeout_ends_a_wait_with_the_lock_held) {
  run([] {
    mutex lock;
    condition_variable changed;
    lock.lock();
    EXPECT_THROW(with_timeout(100us, [&] { changed.wait(lock); }), timed_out);
    EXPECT_THROW(with_timeout(0s, [&] { changed.wait(lock, [] { return true; }); }), timed_out);
    EXPECT_NO_THROW(lock.unlock());
  });
}

TEST_P(conditions, a_notification_passes_over_a_cancelled_waiter) {
  run([] {
    room here;
    auto first = here.spawn_waiter();
    auto second = here.spawn_waiter();
    first.cancel();
    here.changed->notify_one();
    EXPECT_EQ(first.join(), ending::cancelled);
    EXPECT_EQ(second.join(), ending::notified);
  });
}

TEST_P(conditions, a_waiter_cancelled_after_its_notification_reports_it) {
  run([] {
    room here;
    auto waiter = here.spawn_waiter();
    here.changed->notify_one();
    waiter.cancel();
    EXPECT_EQ(waiter.join(), ending::notified);
  });
}

// The notification is aimed at the first waiter's deadline. It reaches the second if the first reports a
// timeout, and only then.
TEST_P(conditions, exactly_one_of_a_timeout_and_a_notification_from_a_thread_wins) {
  runtime pool({.workers = GetParam()});
  for (int round = 0; round < 100; ++round) {
    mutex lock;
    condition_variable changed;
    semaphore entered(0);
    const auto start_waiter = [&](clock::time_point deadline) {
      auto waiter = pool.spawn([&, deadline] {
        const std::lock_guard guard(lock);
        entered.release();
        return changed.wait_until(lock, deadline) == std::cv_status::no_timeout;
      });
      entered.acquire();
      const std::lock_guard once_it_waits(lock);
      return waiter;
    };
    const auto deadline = clock::now() + 300us;
    auto hasty = start_waiter(deadline);
    auto patient = start_waiter(deadline + ages);
    while (clock::now() < deadline + (round - 20) * 1us) std::this_thread::yield();
    changed.notify_one();
    if (hasty.join()) {
      EXPECT_FALSE(patient.wait_for(100us));
      changed.notify_one();
    }
    EXPECT_TRUE(patient.join());
  }
}

TEST(conditions_alone, a_waiter_that_was_roused_for_nothing_misses_no_notification) {
  run_alone([] {
    room here;
    auto waiter = here.spawn_waiter();
    rouse(waiter);
    until_parked(waiter);
    rouse(waiter);
    here.changed->notify_one();
    EXPECT_EQ(waiter.join(), ending::notified);
  });
}

TEST(conditions_alone, it_may_be_destroyed_before_its_waiters_have_run_again) {
  run_alone([] {
    room here;
    fiber<ending> waiters[] = {here.spawn_waiter(), here.spawn_waiter(), here.spawn_waiter()};
    waiters[0].cancel();
    rouse(waiters[1]);
    here.changed->notify_all();
    here.changed.reset();
    EXPECT_EQ(waiters[0].join(), ending::cancelled);
    EXPECT_EQ(waiters[1].join(), ending::notified);
    EXPECT_EQ(waiters[2].join(), ending::notified);
  });
}

/// A lock whose own wait can be cancelled.
struct permit_lock {
  void lock() { permit.acquire(); }
  void unlock() { permit.release(); }
  semaphore permit{1};
};

TEST_P(conditions, any_lock_will_do_and_is_held_after_a_cancellation) {
  run([] {
    condition_variable changed;
    shared_mutex table;
    permit_lock custom;
    auto reader = spawn_parked([&] {
      std::shared_lock guard(table);
      changed.wait(guard);
    });
    auto other = spawn_parked([&] {
      custom.lock();
      changed.wait(custom);
    });
    EXPECT_TRUE(std::unique_lock(table, std::try_to_lock).owns_lock());
    other.cancel();
    EXPECT_THROW(other.join(), fiber_cancelled);
    EXPECT_FALSE(custom.permit.try_acquire());
    changed.notify_one();
    reader.join();
  });
}

TEST_P(conditions, waiting_without_the_lock_is_an_error_that_takes_no_notification) {
  run([] {
    room here;
    EXPECT_THROW(here.changed->wait(here.lock), std::logic_error);
    auto waiter = here.spawn_waiter();
    here.changed->notify_one();
    EXPECT_EQ(waiter.join(), ending::notified);
  });
}

TEST_P(conditions, the_exit_notification_follows_the_last_write) {
  runtime pool({.workers = GetParam()});
  mutex lock;
  condition_variable ended;
  int last_write = 0;
  const fiber_local<std::shared_ptr<int>> local;
  const auto with_lock = [&] {
    *local = std::shared_ptr<int>(&last_write, [](int* written) {
      this_fiber::sleep_for(100us);
      ++*written;
    });
    notify_all_at_fiber_exit(ended, std::unique_lock(lock));
  };
  std::unique_lock guard(lock);
  pool.spawn(with_lock).detach();
  ended.wait(guard);
  EXPECT_EQ(last_write, 1);

  std::thread plain(with_lock);
  ended.wait(guard);
  EXPECT_EQ(last_write, 2);
  plain.join();

  auto without_lock = pool.spawn([&] {
    notify_all_at_fiber_exit(ended);
    lock.lock();
    lock.unlock();
    this_fiber::sleep_for(100us);
    ++last_write;
  });
  ended.wait(guard);
  EXPECT_EQ(last_write, 3);
}

}  // namespace
}  // namespace twill::test
