// The twins of join, the sleeps, offload and with_timeout.
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "task/tasks.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;

TWILL_WORKER_SUITE(async_calls);

TEST_P(async_calls, join_fibers_and_tasks) {
  run([]() -> task<> {
    fiber<std::unique_ptr<int>> stackful = spawn([] { return std::make_unique<int>(1); });
    fiber<int> stackless = spawn(after_a_yield(2));
    fiber<int> broken = spawn(failing("joined"));
    EXPECT_EQ(*co_await stackful.async_join(), 1);
    EXPECT_EQ(co_await stackless.async_join(), 2);
    EXPECT_FALSE(stackless.joinable());
    co_await broken.async_wait();
    EXPECT_THROW(co_await broken.async_join(), std::runtime_error);
    EXPECT_TRUE(throws<std::logic_error>("async_join on an empty", [&] { await(broken.async_join()); }));
  });
}

TEST_P(async_calls, leave_a_handle_joinable_when_a_join_is_cut_short) {
  run([]() -> task<> {
    fiber<int> parked = spawn(stuck());
    EXPECT_FALSE(co_await parked.async_wait_for(100us));
    EXPECT_FALSE(co_await parked.async_wait_until(clock::now()));
    EXPECT_THROW(co_await async_with_timeout(100us, parked.async_join()), timed_out);
    parked.cancel();
    EXPECT_TRUE(co_await parked.async_wait_for(for_ever));
    EXPECT_THROW(co_await parked.async_join(), fiber_cancelled);
  });
}

task<int> tree(int depth) {
  if (depth == 0) co_return 1;
  fiber<int> left = spawn(tree(depth - 1));
  fiber<int> right = spawn(tree(depth - 1));
  const int first = co_await left.async_join();
  co_return first + co_await right.async_join();
}

TEST_P(async_calls, join_a_tree_of_tasks) { EXPECT_EQ(run(tree(12)), 4096); }

TEST_P(async_calls, sleep_no_less_than_asked_from_the_await_on) {
  run([]() -> task<> {
    const auto nap = async_sleep_for(2ms);
    co_await async_sleep_for(2ms);
    const clock::time_point start = clock::now();
    co_await nap;
    EXPECT_GE(clock::now() - start, 2ms);
    co_await async_sleep_until(start + 4ms);
    EXPECT_GE(clock::now() - start, 4ms);
  });
}

TEST(an_async_sleep, yields_if_its_time_has_passed) {
  bool other_ran = false;
  run_alone([&]() -> task<> {
    const fiber<> other = spawn([&] { other_ran = true; });
    co_await async_sleep_for(-1s);
    EXPECT_TRUE(other_ran);
  });
}

TEST(a_cancelled_task, still_starts_and_then_every_wait_throws_unless_shielded) {
  int steps = 0;
  const auto body = [&]() -> task<> {
    EXPECT_THROW(co_await async_yield(), cancelled);
    EXPECT_THROW(co_await async_sleep_for(0s), cancelled);
    EXPECT_THROW(co_await async_sleep_for(for_ever), cancelled);
    EXPECT_THROW(co_await async_offload([&] { steps = -100; }), cancelled);
    steps += co_await ready(1);
    const shield for_clean_up;
    co_await async_sleep_for(100us);
    steps += co_await after_a_yield(1);
  };
  run_alone([&] {
    fiber<> handle = spawn(body);
    handle.cancel();
    handle.join();
  });
  EXPECT_EQ(steps, 2);
}

TEST_P(async_calls, offload_to_another_thread_and_bring_back_errno_and_exceptions) {
  run([]() -> task<> {
    const pid_t helper = co_await async_offload([] {
      errno = ENOTDIR;
      return gettid();
    });
    const int seen = errno;
    EXPECT_EQ(seen, ENOTDIR);
    EXPECT_NE(helper, gettid());
    EXPECT_THROW(co_await async_offload([] { throw std::range_error("there"); }), std::range_error);
    EXPECT_EQ(co_await async_offload([] { return after_a_yield(3); }), 3);
  });
}

TEST_P(async_calls, never_abandon_an_offloaded_call) {
  std::atomic<int> phase = 0;
  run([&] {
    fiber<int> handle = spawn(async_offload([&] {
      for (phase = 1; phase != 2;) sched_yield();
      return 5;
    }));
    yield_until([&] { return phase == 1; });
    handle.cancel();
    EXPECT_FALSE(handle.wait_for(1ms));
    phase = 2;
    EXPECT_EQ(handle.join(), 5);
  });
}

TEST_P(async_calls, time_out_tasks_callables_and_blocking_code) {
  run([]() -> task<> {
    EXPECT_THROW(co_await async_with_timeout(100us, stuck()), timed_out);
    EXPECT_THROW(co_await async_with_deadline(clock::now(), stuck), timed_out);
    EXPECT_THROW(co_await async_with_timeout(100us, [] { this_fiber::sleep_for(for_ever); }), timed_out);
    EXPECT_EQ(co_await async_with_timeout(for_ever, after_a_yield(1)), 1);
    EXPECT_EQ(co_await async_with_timeout(0s, ready(2)), 2);
    co_await async_sleep_for(200us);  // No deadline is left behind.
  });
}

TEST_P(async_calls, time_out_at_the_call_whose_deadline_passed) {
  run([]() -> task<> {
    const auto inner = []() -> task<> {
      EXPECT_THROW(co_await async_with_timeout(for_ever, stuck()), cancelled);
      co_await stuck();
    };
    EXPECT_THROW(co_await async_with_timeout(100us, inner), timed_out);
  });
}

TEST_P(async_calls, let_a_real_cancellation_through_a_timeout) {
  run([] {
    fiber<int> handle = spawn(async_with_timeout(for_ever, stuck()));
    until_parked(handle);
    handle.cancel();
    EXPECT_THROW(handle.join(), fiber_cancelled);
  });
}

TEST(blocking_calls, await_the_task_that_their_function_returns) {
  run_alone([] {
    EXPECT_THROW(with_timeout(100us, stuck), timed_out);
    EXPECT_EQ(with_timeout(for_ever, [] { return after_a_yield(1); }), 1);
    EXPECT_EQ(offload([] { return after_a_yield(2); }), 2);
  });
}

}  // namespace
}  // namespace twill::test
