// Semaphores, latches, wait groups, events and barriers.
#include <atomic>
#include <memory>

#include <twill/barrier.hpp>
#include <twill/event.hpp>
#include <twill/latch.hpp>
#include <twill/semaphore.hpp>
#include <twill/wait_group.hpp>

#include "sync/parking.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;

TWILL_WORKER_SUITE(semaphores);
TWILL_WORKER_SUITE(latches);
TWILL_WORKER_SUITE(wait_groups);
TWILL_WORKER_SUITE(events);
TWILL_WORKER_SUITE(barriers);

TEST_P(semaphores, releasing_ten_feeds_ten_acquires_and_no_more) {
  run([] {
    semaphore permits(0);
    auto taker = spawn_parked([&] {
      for (int taken = 0; taken < 10; ++taken) permits.acquire();
    });
    permits.release(10);
    taker.join();
    EXPECT_FALSE(permits.try_acquire());
    EXPECT_FALSE(permits.try_acquire_for(100us));
    EXPECT_FALSE(permits.try_acquire_until(clock::now()));
    permits.release();
    EXPECT_TRUE(permits.try_acquire_for(0s));
  });
}

TEST_P(semaphores, a_permit_goes_to_the_oldest_waiter_that_can_still_take_it) {
  run([] {
    semaphore permits(0);
    const auto take = [&] { permits.acquire(); };
    fiber<> takers[] = {spawn_parked(take), spawn_parked(take), spawn_parked(take)};
    takers[0].cancel();
    permits.release();
    takers[1].cancel();
    EXPECT_FALSE(permits.try_acquire());
    EXPECT_THROW(takers[0].join(), fiber_cancelled);
    EXPECT_NO_THROW(takers[1].join());
    EXPECT_EQ(takers[2].state(), fiber_state::waiting);
  });
}

TEST_P(semaphores, an_interrupted_fiber_takes_no_free_permit_but_may_give_and_try) {
  run([] {
    semaphore permits(0);
    with_timeout(0s, [&] {
      permits.release();
      EXPECT_THROW(permits.acquire(), cancelled);
      EXPECT_TRUE(permits.try_acquire());
    });
  });
}

TEST(semaphore_misuse, counts_out_of_range_are_refused_and_change_nothing) {
  EXPECT_THROW(semaphore(-1), std::invalid_argument);
  EXPECT_THROW(semaphore(semaphore::max() + 1), std::invalid_argument);
  semaphore permits(1);
  EXPECT_THROW(permits.release(-1), std::invalid_argument);
  EXPECT_TRUE(mentions(message_of<std::logic_error>([&] { permits.release(semaphore::max()); }), "max()"));
  EXPECT_TRUE(permits.try_acquire());
  EXPECT_FALSE(permits.try_acquire());
  permits.release(semaphore::max());
  EXPECT_TRUE(permits.try_acquire());
}

TEST_P(latches, ten_fibers_meet) {
  run([] {
    latch meeting(10);
    std::atomic<int> arrived = 0;
    in_fibers(10, [&](int) {
      ++arrived;
      meeting.arrive_and_wait();
      EXPECT_EQ(arrived, 10);
    });
    EXPECT_TRUE(meeting.try_wait());
    meeting.arrive_and_wait(0);
  });
}

TEST_P(latches, going_below_zero_is_refused_and_changes_nothing) {
  run([] {
    EXPECT_THROW(latch(-1), std::invalid_argument);
    latch two(2);
    EXPECT_TRUE(mentions(message_of<std::logic_error>([&] { two.count_down(3); }), "below zero"));
    EXPECT_THROW(two.arrive_and_wait(3), std::logic_error);
    EXPECT_THROW(two.count_down(-1), std::invalid_argument);
    EXPECT_THROW(with_timeout(0s, [&] { two.arrive_and_wait(); }), timed_out);
    EXPECT_FALSE(two.wait_for(100us));
    auto waiter = spawn_parked([&] { two.wait(); });
    two.count_down();
    waiter.join();
    EXPECT_TRUE(two.wait_until(clock::now()));
  });
}

TEST_P(wait_groups, it_waits_for_every_job_round_after_round) {
  run([] {
    wait_group jobs;
    jobs.wait();
    int results[10] = {};
    for (int round = 1; round <= 3; ++round) {
      for (int& result : results) {
        jobs.add(1);
        go([&] {
          ++result;
          jobs.done();
        });
      }
      jobs.wait();
      for (const int result : results) EXPECT_EQ(result, round);
    }
  });
}

TEST(wait_group_misuse, a_count_out_of_range_is_refused_and_changes_nothing) {
  wait_group jobs(1);
  EXPECT_THROW(jobs.add(-2), std::logic_error);
  EXPECT_TRUE(mentions(message_of<std::logic_error>([&] { jobs.add(PTRDIFF_MAX); }), "overflow"));
  EXPECT_FALSE(jobs.wait_for(100us));
  jobs.done();
  EXPECT_TRUE(mentions(message_of<std::logic_error>([&] { jobs.done(); }), "wait_group"));
  EXPECT_TRUE(jobs.wait_until(clock::now()));
}

TEST_P(events, it_stays_set_until_it_is_reset) {
  run([] {
    event ready;
    EXPECT_FALSE(ready.wait_for(100us));
    auto waiter = spawn_parked([&] { return ready.wait_for(ages); });
    ready.set();
    ready.set();
    EXPECT_TRUE(waiter.join());
    ready.wait();
    EXPECT_TRUE(ready.is_set());
    EXPECT_THROW(with_timeout(0s, [&] { ready.wait(); }), timed_out);
    ready.reset();
    EXPECT_FALSE(ready.is_set());
    EXPECT_FALSE(ready.wait_until(clock::now()));
  });
}

TEST(events_alone, a_set_releases_every_waiter_although_a_reset_follows) {
  run_alone([] {
    event pulse;
    auto parked = spawn_parked([&] { pulse.wait(); });
    auto roused = spawn_parked([&] { pulse.wait(); });
    rouse(roused);
    pulse.set();
    pulse.reset();
    EXPECT_TRUE(parked.wait_for(ages));
    EXPECT_TRUE(roused.wait_for(ages));
  });
}

TEST_P(barriers, ten_fibers_pass_in_step_and_the_completion_runs_between) {
  run([] {
    int steps[10] = {};
    int phases = 0;
    barrier line(10, [&, only_moves = std::make_unique<int>()] {
      this_fiber::yield();
      ++phases;
      for (const int step : steps) EXPECT_EQ(step, phases);
    });
    in_fibers(10, [&](int index) {
      for (int phase = 1; phase <= 3; ++phase) {
        ++steps[index];
        index % 2 == 0 ? line.arrive_and_wait() : line.wait(line.arrive());
        EXPECT_EQ(phases, phase);
      }
    });
  });
}

TEST_P(barriers, an_arrival_counts_at_once_and_a_drop_for_good) {
  run([] {
    int phases = 0;
    barrier line(4, [&] { ++phases; });
    auto waiter = spawn_parked([&] { line.arrive_and_wait(); });
    auto token = line.arrive(2);
    line.arrive_and_drop();
    waiter.join();
    line.wait(std::move(token));
    line.wait(line.arrive(3));
    EXPECT_EQ(phases, 2);
  });
}

TEST_P(barriers, a_cancelled_arrive_and_wait_has_not_arrived) {
  run([] {
    int phases = 0;
    barrier line(2, [&] { ++phases; });
    EXPECT_THROW(with_timeout(100us, [&] { line.arrive_and_wait(); }), timed_out);
    auto waiter = spawn_parked([&] { line.arrive_and_wait(); });
    EXPECT_EQ(phases, 0);
    line.arrive_and_wait();
    waiter.join();
    EXPECT_EQ(phases, 1);
  });
}

TEST_P(barriers, a_waiter_cancelled_during_the_completion_passes_after_it) {
  run([] {
    fiber<> waiter;
    barrier line(2, [&] {
      waiter.cancel();
      EXPECT_FALSE(waiter.wait_for(1ms));
    });
    waiter = spawn_parked([&] { line.arrive_and_wait(); });
    line.arrive_and_wait();
    EXPECT_NO_THROW(waiter.join());
  });
}

TEST_P(barriers, a_completion_that_throws_still_ends_the_phase) {
  run([] {
    barrier line(2, [] { throw 7; });
    auto waiter = spawn_parked([&] { line.arrive_and_wait(); });
    EXPECT_THROW(line.arrive_and_wait(), int);
    waiter.join();
    EXPECT_THROW((void)line.arrive(2), int);
  });
}

TEST(barrier_misuse, it_is_named_and_leaves_the_barrier_usable) {
  EXPECT_THROW(barrier(-1), std::invalid_argument);
  EXPECT_THROW(barrier(0).arrive_and_wait(), std::logic_error);
  barrier line(2);
  barrier other(1);
  EXPECT_THROW((void)line.arrive(0), std::invalid_argument);
  EXPECT_TRUE(mentions(message_of<std::logic_error>([&] { (void)line.arrive(3); }), "too many"));
  EXPECT_TRUE(mentions(message_of<std::logic_error>([&] { line.wait(other.arrive()); }), "did not give"));
  auto old = line.arrive(2);
  line.wait(line.arrive(2));
  EXPECT_TRUE(mentions(message_of<std::logic_error>([&] { line.wait(std::move(old)); }), "stale"));
  line.wait(line.arrive(2));
}

}  // namespace
}  // namespace twill::test
