// Random mixes of every call with timeouts and cancellation. Data that a primitive must protect is not
// atomic, so that ThreadSanitizer checks the ordering too. A lost wake-up shows as a hang.
#include <array>
#include <atomic>
#include <deque>
#include <numeric>
#include <shared_mutex>

#include <twill/barrier.hpp>
#include <twill/call_once.hpp>
#include <twill/condition_variable.hpp>
#include <twill/event.hpp>
#include <twill/future.hpp>
#include <twill/latch.hpp>
#include <twill/mutex.hpp>
#include <twill/semaphore.hpp>
#include <twill/shared_mutex.hpp>
#include <twill/wait_group.hpp>

#include "support/actors.hpp"
#include "support/runtimes.hpp"

namespace twill::test {
namespace {

TWILL_WORKER_SUITE(lock_properties);

constexpr unsigned seeds = 3;
constexpr unsigned crowd = 10;
constexpr int steps = 100;

/// Starts a crowd that each repeat `step`, disturbs them, and waits for them.
void repeat_in_crowd(troupe& actors, const std::function<void(dice&)>& step) {
  for (unsigned started = 0; started < crowd; ++started) {
    actors.start([&](dice& random) {
      for (int done = 0; done < steps; ++done) {
        step(random);
        actors.dawdle(random);
      }
    });
  }
  actors.shuffle_priorities();
  actors.cancel_some(crowd, 3);
  actors.shuffle_priorities();
  actors.join();
}

/// Takes a guard's lock in one of the three ways, of which two may fail.
template <class Guard>
Guard take_somehow(typename Guard::mutex_type& lock, dice& random) {
  if (random.one_in(4)) return Guard(lock, std::try_to_lock);
  return random.one_in(3) ? Guard(lock, random.moment()) : Guard(lock);
}

/// Counts those who are inside, without ordering them.
class visit {
 public:
  explicit visit(std::atomic<int>& inside) : inside_(inside), others_(inside.fetch_add(1, detail::relaxed)) {}
  ~visit() { inside_.fetch_sub(1, detail::relaxed); }
  int others() const { return others_; }

 private:
  std::atomic<int>& inside_;
  int others_;
};

TEST_P(lock_properties, nested_mutexes_admit_one_at_a_time_and_end_free) {
  for_each_troupe(GetParam(), seeds, [](troupe& actors) {
    recursive_mutex outer;
    mutex inner;
    std::atomic<int> in_outer = 0;
    std::atomic<int> in_inner = 0;
    std::atomic<int> expected = 0;
    int sum = 0;
    const auto use_inner = [&](dice& random) {
      const auto guard = take_somehow<std::unique_lock<mutex>>(inner, random);
      if (!guard) return;
      const visit here(in_inner);
      EXPECT_EQ(here.others(), 0);
      const int before = sum;
      actors.dawdle(random);
      sum = before + 1;
      expected.fetch_add(1, detail::relaxed);
    };
    repeat_in_crowd(actors, [&](dice& random) {
      if (random.one_in(2)) return use_inner(random);
      const auto guard = take_somehow<std::unique_lock<recursive_mutex>>(outer, random);
      if (!guard) return;
      const visit here(in_outer);
      EXPECT_EQ(here.others(), 0);
      const auto again = take_somehow<std::unique_lock<recursive_mutex>>(outer, random);
      EXPECT_TRUE(again.owns_lock());
      hurried(random, [&] { use_inner(random); });
    });
    EXPECT_EQ(sum, expected);
    EXPECT_TRUE(std::unique_lock(outer, std::try_to_lock).owns_lock());
    EXPECT_TRUE(std::unique_lock(inner, std::try_to_lock).owns_lock());
  });
}

TEST_P(lock_properties, a_writer_is_alone_and_readers_see_no_change) {
  for_each_troupe(GetParam(), seeds, [](troupe& actors) {
    shared_mutex lock;
    std::atomic<int> readers = 0;
    std::atomic<int> writers = 0;
    int version = 0;
    repeat_in_crowd(actors, [&](dice& random) {
      if (random.one_in(3)) {
        const auto guard = take_somehow<std::unique_lock<shared_mutex>>(lock, random);
        if (!guard) return;
        const visit here(writers);
        ++version;
        actors.dawdle(random);
        EXPECT_EQ(here.others() + readers.load(detail::relaxed), 0);
      } else if (const auto guard = take_somehow<std::shared_lock<shared_mutex>>(lock, random)) {
        const visit here(readers);
        const int before = version;
        actors.dawdle(random);
        const auto again = take_somehow<std::shared_lock<shared_mutex>>(lock, random);
        EXPECT_TRUE(again.owns_lock());
        EXPECT_EQ(writers.load(detail::relaxed), 0);
        EXPECT_EQ(version, before);
      }
    });
    EXPECT_TRUE(std::unique_lock(lock, std::try_to_lock).owns_lock());
  });
}

TEST_P(lock_properties, every_permit_is_accounted_for) {
  for_each_troupe(GetParam(), seeds, [](troupe& actors) {
    constexpr int total = 3;
    semaphore permits(total);
    std::atomic<int> inside = 0;
    const auto acquire = [&](dice& random) {
      if (random.one_in(4)) return permits.try_acquire();
      if (random.one_in(3)) return permits.try_acquire_for(random.moment());
      if (random.one_in(2)) return hurried(random, [&] { permits.acquire(); });
      permits.acquire();
      return true;
    };
    repeat_in_crowd(actors, [&](dice& random) {
      if (!acquire(random)) return;
      const int taken = random.one_in(4) && permits.try_acquire() ? 2 : 1;
      EXPECT_LE(inside.fetch_add(taken, detail::relaxed) + taken, total);
      {
        const shield until_released;
        actors.dawdle(random);
      }
      inside.fetch_sub(taken, detail::relaxed);
      permits.release(taken);
    });
    int left = 0;
    while (permits.try_acquire()) ++left;
    EXPECT_EQ(left, total);
  });
}

// Each item has one notification, and the next is not made until it is taken. Hasty consumers leave the item
// alone unless their wait reports success, so a notification that one of them swallowed would strand it.
TEST_P(lock_properties, no_notification_is_swallowed_by_a_timeout_or_a_cancellation) {
  for_each_troupe(GetParam(), seeds, [](troupe& actors) {
    mutex lock;
    condition_variable filled;
    semaphore emptied(0);
    bool closed = false;
    int item = 0;
    std::vector<int> taken;
    const auto take = [&] {
      if (item == 0) return;
      taken.push_back(std::exchange(item, 0));
      emptied.release();
    };
    for (unsigned hasty = 0; hasty < 4; ++hasty) {
      actors.start([&](dice& random) {
        for (int step = 0; step < steps; ++step) {
          std::unique_lock guard(lock);
          if (closed) return;
          if (random.one_in(2) ? filled.wait_for(guard, random.moment()) == std::cv_status::no_timeout
                               : hurried(random, [&] { filled.wait(guard); })) {
            take();
          }
        }
      });
    }
    actors.start([&](dice&) {
      std::unique_lock guard(lock);
      filled.wait(guard, [&] {
        take();
        return closed;
      });
    });
    actors.start([&](dice& random) {
      for (int next = 1; next <= steps; ++next) {
        std::unique_lock guard(lock);
        item = next;
        if (random.one_in(2)) guard.unlock();
        filled.notify_one();
        if (guard) guard.unlock();
        emptied.acquire();
        actors.dawdle(random);
      }
      const std::lock_guard guard(lock);
      closed = true;
      filled.notify_all();
    });
    actors.cancel_some(4, 2);
    actors.shuffle_priorities();
    actors.join();
    std::vector<int> expected(steps);
    std::iota(expected.begin(), expected.end(), 1);
    EXPECT_EQ(taken, expected);
  });
}

TEST_P(lock_properties, a_barrier_keeps_step_while_members_retry_and_drop_out) {
  for_each_troupe(GetParam(), seeds, [](troupe& actors) {
    constexpr int last_phase = 30;
    constexpr int dropped = -1;
    std::array<int, crowd> reached{};
    int phases = 0;
    barrier line(crowd, [&] {
      ++phases;
      for (const int phase : reached) EXPECT_TRUE(phase == phases || phase == dropped);
    });
    for (int& mine : reached) {
      actors.start([&](dice& random) {
        try {
          while (mine < last_phase) {
            actors.dawdle(random);
            ++mine;
            if (random.one_in(4)) {
              const shield arrived_already;
              line.wait(line.arrive());
            } else if (random.one_in(2) || !hurried(random, [&] { line.arrive_and_wait(); })) {
              line.arrive_and_wait();
            }
            EXPECT_EQ(phases, mine);
          }
        } catch (const cancelled&) {
          mine = dropped;
          line.arrive_and_drop();
        }
      });
    }
    actors.cancel_some(crowd, 3);
    actors.shuffle_priorities();
    actors.join();
    for (const int phase : reached) EXPECT_TRUE(phase == last_phase || phase == dropped);
  });
}

/// One of each signal that fires once, and the value that they all publish.
struct announcement {
  void make() {
    value = 7;
    ready.set();
    counted.count_down();
    jobs.done();
    giver.set_value();
  }

  /// True if the wait reported success.
  bool await(dice& random) const {
    const auto timeout = random.one_in(2) ? random.moment() : std::chrono::microseconds::max();
    switch (random.below(4)) {
      case 0:
        return ready.wait_for(timeout);
      case 1:
        return counted.wait_for(timeout);
      case 2:
        return jobs.wait_for(timeout);
      default:
        return result.wait_for(timeout) == std::future_status::ready;
    }
  }

  int value = 0;
  event ready;
  latch counted{1};
  wait_group jobs{1};
  promise<void> giver;
  shared_future<void> result = giver.get_future();
};

TEST_P(lock_properties, a_wait_for_a_signal_succeeds_only_after_it_and_none_is_left_behind) {
  for_each_troupe(GetParam(), seeds, [](troupe& actors) {
    std::deque<announcement> news(30);
    for (unsigned started = 0; started < crowd; ++started) {
      actors.start([&](dice& random) {
        for (const announcement& each : news) {
          bool heard = false;
          if (random.one_in(2)) hurried(random, [&] { heard = each.await(random); });
          while (!heard) heard = each.await(random);
          EXPECT_EQ(each.value, 7);
        }
      });
    }
    actors.start([&](dice& random) {
      for (announcement& each : news) {
        this_fiber::sleep_for(random.moment());
        actors.dawdle(random);
        each.make();
      }
    });
    actors.cancel_some(crowd, 3);
    actors.shuffle_priorities();
    actors.join();
  });
}

TEST_P(lock_properties, exactly_one_call_succeeds_on_each_flag) {
  for_each_troupe(GetParam(), seeds, [](troupe& actors) {
    std::array<once_flag, 30> flags;
    std::array<int, 30> successes{};
    repeat_in_crowd(actors, [&](dice& random) {
      const unsigned index = random.below(flags.size());
      const auto call = [&] {
        call_once(flags[index], [&] {
          const int before = successes[index];
          this_fiber::sleep_for(random.moment());
          successes[index] = before + 1;
        });
        EXPECT_EQ(successes[index], 1);
      };
      if (!hurried(random, call)) call();
    });
  });
}

}  // namespace
}  // namespace twill::test
