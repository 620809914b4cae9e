#include <unistd.h>

#include <array>
#include <memory>
#include <vector>

#include <twill/fiber_local.hpp>

#include "support/process.hpp"
#include "task/tasks.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;

TWILL_WORKER_SUITE(spawned_tasks);

TEST_P(spawned_tasks, have_the_same_handle_as_fibers) {
  run([] {
    fiber<int> handle = spawn({.name = "parked", .priority = 7}, stuck());
    until_parked(handle);
    EXPECT_EQ(handle.name(), "parked");
    EXPECT_EQ(handle.priority(), 7);
    EXPECT_FALSE(handle.wait_for(100us));
    handle.cancel();
    EXPECT_THROW(handle.join(), fiber_cancelled);
    EXPECT_EQ(spawn(after_a_yield, 3).join(), 3);
  });
}

TEST_P(spawned_tasks, keep_their_callable_and_arguments_alive_until_they_end) {
  std::atomic<int> live = 0;
  run([&] {
    const auto body = [&live, captured = token(live),
                       padding = std::array<char, 100>{}](const token&) -> task<int> {
      co_await async_sleep_for(100us);
      co_return live + padding[0];
    };
    fiber<int> handle = spawn(body, token(live));
    handle.wait();
    EXPECT_EQ(live, 1);
    EXPECT_GE(handle.join(), 3);
  });
}

TEST(a_spawned_task, is_not_started_if_its_callable_throws) {
  std::atomic<int> live = 0;
  EXPECT_THROW(run_alone([kept = token(live)]() -> task<> { throw std::range_error("early"); }),
               std::range_error);
  EXPECT_EQ(live, 0);
}

TEST(a_spawned_task, may_be_the_result_of_an_async_call) {
  run_alone([] {
    fiber<int> inner = spawn(after_a_yield(4));
    EXPECT_EQ(spawn(inner.async_join()).join(), 4);
    spawn([] { return async_sleep_for(10us); }).join();
  });
}

TEST(a_spawned_task, refuses_options_about_stacks_and_stays_usable) {
  run_alone([] {
    task<int> kept = ready(1);
    EXPECT_TRUE(throws<std::invalid_argument>("stack_size means nothing for a task",
                                              [&] { go({.stack_size = 1 << 20}, std::move(kept)); }));
    EXPECT_TRUE(throws<std::invalid_argument>("shared_stack means nothing for a task",
                                              [] { go({.shared_stack = true}, ready, 1); }));
    EXPECT_EQ(await(kept), 1);
  });
}

task<> noting(std::string& order, char letter, int turns) {
  for (int turn = 0; turn < turns; ++turn) {
    order += letter;
    co_await async_yield();
  }
}

TEST(a_spawned_task, takes_turns_with_fibers_and_by_priority) {
  std::string order;
  run_alone([&] {
    const fiber<> all[] = {spawn(noting(order, 'a', 3)), spawn([&] { await(noting(order, 'b', 3)); }),
                           spawn(noting(order, 'c', 3)), spawn({.priority = 1}, noting(order, '!', 2))};
    yield_until([&] { return order.size() == 11; });
  });
  EXPECT_EQ(order, "!!abcabcabc");
}

TEST(a_spawned_task, reports_a_yield_as_no_park) {
  runtime alone({.workers = 1, .spare_threads = 0});
  std::atomic<int> yields = 0;
  std::atomic<int> parks = 0;
  const subscription watch = alone.observe([&](const runtime_event& event) {
    if (event.kind == event_kind::yield) ++yields;
    if (event.kind == event_kind::park) ++parks;
  });
  alone.run(after_a_yield(0));
  EXPECT_EQ(yields, 1);
  EXPECT_EQ(parks, 0);
}

task<> staying_put() {
  const pid_t thread = gettid();
  for (int round = 0; round < 100; ++round) {
    co_await async_sleep_for(std::chrono::microseconds(round % 3 * 10));
    EXPECT_EQ(gettid(), thread);
  }
}

TEST_P(spawned_tasks, stay_on_their_thread_when_pinned) {
  run([] {
    std::vector<fiber<>> all;
    for (unsigned i = 0; i < 8; ++i) {
      all.push_back(spawn({.pinned = true}, staying_put()));
      all.push_back(spawn({.worker = i % GetParam()}, staying_put()));
    }
    for (fiber<>& each : all) each.join();
  });
}

task<> counting_in(fiber_local<int>& count) {
  for (int expected = 0; expected < 20; ++expected) {
    EXPECT_EQ((*count)++, expected);
    co_await async_yield();
  }
}

TEST_P(spawned_tasks, have_their_own_fiber_locals) {
  fiber_local<int> count;
  run([&] {
    const fiber<> all[] = {spawn(counting_in(count)), spawn(counting_in(count)), spawn(counting_in(count))};
    for (const fiber<>& each : all) each.wait();
  });
}

TEST(a_spawned_task, that_blocks_leaves_its_worker_to_others) {
  std::atomic<bool> released = false;
  run_alone([&]() -> task<> {
    const fiber<> other = spawn([&] { released = true; });
    other.wait();
    EXPECT_TRUE(released);
    co_await async_yield();
    this_fiber::sleep_for(100us);
    EXPECT_EQ(await(after_a_yield(2)), 2);
  });
}

TEST(a_spawned_task, that_destroys_a_running_fibers_handle_leaves_its_worker_to_it) {
  bool unwound = false;
  const auto slow_to_end = [&] {
    const shield until_done;
    this_fiber::sleep_for(1ms);
    unwound = true;
  };
  run_alone([&]() -> task<> {
    {
      const fiber<> child = spawn(slow_to_end);
      co_await async_yield();
    }
    EXPECT_TRUE(unwound);
  });
}

TEST_P(spawned_tasks, unwind_when_their_runtime_ends) {
  std::atomic<int> live = 0;
  run([&] {
    for (int i = 0; i < 100; ++i) go([](token) { return stuck(); }, token(live));
  });
  EXPECT_EQ(live, 0);
}

TEST(a_spawned_task, that_is_detached_sends_its_exception_to_the_handler) {
  std::string seen;
  {
    runtime alone({.workers = 1, .on_unhandled = [&](const fiber_info&, std::exception_ptr error) {
                     seen = message_of<std::runtime_error>([&] { std::rethrow_exception(error); });
                   }});
    fiber<int> handle = alone.spawn(failing("lost"));
    handle.wait();
    handle.detach();
  }
  EXPECT_EQ(seen, "lost");
}

constexpr unsigned first_line = __LINE__;
task<> inner(bool blocking) {
  co_await async_yield();
  if (blocking) this_fiber::sleep_for(for_ever);
  co_await async_sleep_for(for_ever);
}
task<> outer(bool blocking) { co_await inner(blocking); }

TEST(a_parked_task, shows_its_chain_of_awaits) {
  const auto lines_of = [](const fiber<>& handle) {
    std::vector<unsigned> lines;
    const detail::task_frame* frame = detail::innermost_frame(detail::fiber_access::record(handle, "test"));
    for (; frame != nullptr; frame = frame->caller) {
      EXPECT_NE(frame->code(), nullptr);
      EXPECT_TRUE(mentions(frame->location.file_name(), "spawn_test.cpp"));
      lines.push_back(frame->location.line() - first_line);
    }
    return lines;
  };
  run_alone([&] {
    for (const bool blocking : {false, true}) {
      const fiber<> handle = spawn(outer(blocking));
      EXPECT_TRUE(lines_of(handle).empty());
      until_parked(handle);
      EXPECT_EQ(lines_of(handle), std::vector({blocking ? 2U : 4U, 6U}));
      handle.cancel();
      handle.wait();
      EXPECT_TRUE(lines_of(handle).empty());
    }
  });
}

using parked_tasks = in_fresh_process;

TEST_F(parked_tasks, hold_no_stacks_even_after_a_blocking_call) {
  run_apart([] {
    constexpr std::size_t count = 2000;
    runtime alone({.workers = 1, .spare_threads = 0});
    alone.run([&] {
      std::vector<fiber<>> all;
      for (std::size_t i = 0; i < count; ++i) {
        all.push_back(spawn([]() -> task<> {
          this_fiber::yield();
          co_await stuck();
        }));
        until_parked(all.back());
      }
      EXPECT_LT(alone.stats().stack_bytes, count / 4 * runtime_options().stack_size);
    });
  });
}

}  // namespace
}  // namespace twill::test
