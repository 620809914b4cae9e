#include <twill/when_all.hpp>

#include <algorithm>
#include <memory>

#include "support/process.hpp"
#include "task/tasks.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;

TWILL_WORKER_SUITE(when_all_parts);

task<std::unique_ptr<int>> boxed_at_once(int value) { co_return std::make_unique<int>(value); }
task<int&> reference_to(int& target) { co_return target; }

TEST_P(when_all_parts, give_results_of_every_kind_in_order) {
  int target = 0;
  run([&]() -> task<> {
    auto [number, box, reference, nothing] =
        co_await when_all(after_a_yield(1), boxed_at_once(2), reference_to(target), async_sleep_for(10us));
    EXPECT_EQ(number, 1);
    EXPECT_EQ(*box, 2);
    EXPECT_EQ(&reference, &target);
    EXPECT_EQ(nothing, std::monostate());
  });
}

TEST_P(when_all_parts, may_come_in_a_vector) {
  std::vector<task<int>> parts;
  std::vector<int> expected;
  for (int i = 0; i < 1000; ++i) {
    parts.push_back(after_a_yield(i));
    expected.push_back(i);
  }
  EXPECT_EQ(run(when_all(std::move(parts))), expected);
  EXPECT_TRUE(await(when_all(std::vector<task<int>>())).empty());
}

task<> meeting(std::atomic<int>& arrived, int all) {
  for (++arrived; arrived < all;) co_await async_yield();
}

TEST_P(when_all_parts, run_at_once) {
  std::atomic<int> arrived = 0;
  std::vector<task<>> parts(5);
  for (task<>& part : parts) part = meeting(arrived, 5);
  run(when_all(std::move(parts)));
  EXPECT_EQ(arrived, 5);
}

task<int> slow_to_unwind(std::atomic<int>& live) {
  const token counted(live);
  try {
    co_await stuck();
  } catch (const cancelled&) {
    const shield for_clean_up;
    this_fiber::sleep_for(200us);
    throw;
  }
  co_return 0;
}

TEST_P(when_all_parts, are_cancelled_by_a_failure_which_is_rethrown_after_their_end) {
  std::atomic<int> live = 0;
  run([&] {
    const auto fail = [&] { await(when_all(slow_to_unwind(live), failing("first"), slow_to_unwind(live))); };
    EXPECT_EQ(message_of<std::runtime_error>(fail), "first");
    EXPECT_EQ(live, 0);
    this_fiber::yield();  // The caller itself is not cancelled.
  });
}

TEST_P(when_all_parts, are_cancelled_with_the_caller_or_by_its_timeout) {
  std::atomic<int> live = 0;
  const auto both = [&] { return when_all(slow_to_unwind(live), slow_to_unwind(live)); };
  run([&] {
    auto handle = spawn(both);
    yield_until([&] { return live == 2; });
    handle.cancel();
    EXPECT_THROW(handle.join(), fiber_cancelled);
    EXPECT_EQ(live, 0);
    EXPECT_THROW(with_timeout(1ms, both), timed_out);
    EXPECT_EQ(live, 0);
  });
}

task<int> outlasting(std::atomic<int>& started) {
  ++started;
  EXPECT_THROW(co_await stuck(), cancelled);
  co_return 9;
}

TEST_P(when_all_parts, keep_their_results_if_all_outlast_a_cancellation) {
  std::atomic<int> started = 0;
  run([&] {
    auto handle = spawn(when_all(outlasting(started), outlasting(started)));
    yield_until([&] { return started == 2; });
    handle.cancel();
    EXPECT_EQ(handle.join(), std::tuple(9, 9));
  });
}

task<int> own_priority() { co_return this_fiber::priority(); }

TEST(when_all, passes_on_the_callers_priority) {
  const auto seen =
      run_alone([] { return spawn({.priority = 5}, when_all(own_priority(), ready(0))).join(); });
  EXPECT_EQ(std::get<0>(seen), 5);
}

TEST(when_all, reports_an_empty_task) {
  EXPECT_TRUE(
      throws<std::logic_error>("the task is empty", [] { run_alone(when_all(stuck(), task<int>())); }));
}

task<int> tree(int depth, int& live, int& most) {
  if (depth == 0) co_return 1;
  most = std::max(most, ++live);
  const auto [left, right] = co_await when_all(tree(depth - 1, live, most), tree(depth - 1, live, most));
  --live;
  co_return left + right;
}

TEST(when_all, unfolds_a_tree_depth_first) {
  int live = 0;
  int most = 0;
  // A task whose share of a time slice runs out goes to the back, which would tie the shape to the clock.
  runtime untimed({.workers = 1, .spare_threads = 0, .time_slice = for_ever});
  constexpr int depth = 12;
  const clock::time_point start = clock::now();
  EXPECT_EQ(untimed.run(tree(depth, live, most)), 4096);
  // For fairness, one more branch is let in every 400 µs. Breadth first, 4095 would be live at once.
  const auto branches = 1 + (clock::now() - start) / 400us;
  EXPECT_LE(most, depth * branches);
}

using when_all_without_memory = in_fresh_process;

TEST_F(when_all_without_memory, a_part_that_gets_no_stack_cancels_those_before_it) {
  if (sanitized) GTEST_SKIP() << "sanitizers need address space of their own";
  run_apart([] {
    runtime({.workers = 1, .spare_threads = 0, .stack_size = 16 << 20}).run([] {
      limit_address_space(256 << 20);
      const auto holds_a_stack = []() -> task<> { co_return this_fiber::sleep_for(for_ever); };
      std::vector<task<>> parts(200);
      for (task<>& part : parts) part = holds_a_stack();
      EXPECT_TRUE(throws<std::system_error>("stack", [&] { await(when_all(std::move(parts))); }));
    });
  });
}

}  // namespace
}  // namespace twill::test
