// Other libraries' awaitables and coroutines.
#include <unistd.h>

#include <coroutine>
#include <memory>
#include <thread>

#include "task/tasks.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;

TWILL_WORKER_SUITE(foreign_awaitables);

// Resumes its awaiter on a thread of its own.
class on_new_thread : public std::suspend_always {
 public:
  explicit on_new_thread(std::jthread& thread) : thread_(&thread) {}
  void await_suspend(std::coroutine_handle<> awaiter) {
    *thread_ = std::jthread([this, awaiter] {
      id_ = gettid();
      awaiter.resume();
    });
  }
  pid_t await_resume() const { return id_; }

 private:
  std::jthread* thread_;
  pid_t id_ = 0;
};

TEST_P(foreign_awaitables, hand_a_task_back_to_its_own_runtime) {
  run([]() -> task<> {
    const fiber_id self = this_fiber::id();
    for (int round = 0; round < 100; ++round) {
      std::jthread thread;
      const pid_t other = co_await on_new_thread(thread);
      EXPECT_NE(other, gettid());
      EXPECT_EQ(this_fiber::id(), self);
      EXPECT_LE(this_fiber::worker(), GetParam());
    }
  });
}

TEST_P(foreign_awaitables, work_under_await_in_fibers_and_threads) {
  const auto wait_often = [] {
    for (int round = 0; round < 100; ++round) {
      std::jthread thread;
      EXPECT_NE(await(on_new_thread(thread)), gettid());
    }
  };
  wait_often();
  run(wait_often);
}

// An awaiter whose await_suspend is `Suspend`.
template <class Suspend>
struct scripted : std::suspend_always {
  explicit scripted(Suspend given) : suspend(given) {}
  auto await_suspend(std::coroutine_handle<> awaiter) { return suspend(awaiter); }
  static int await_resume() { return 1; }
  Suspend suspend;
};

struct by_member {
  std::suspend_never operator co_await() const { return {}; }
};

struct by_function {};
auto operator co_await(by_function) {
  return scripted([](std::coroutine_handle<>) { return false; });
}

struct immovable : std::suspend_never {
  immovable() = default;
  immovable(immovable&&) = delete;
  std::unique_ptr<int>&& await_resume() { return std::move(value); }
  std::unique_ptr<int> value = std::make_unique<int>(6);
};

TEST(a_foreign_awaitable, may_take_any_form_that_the_language_allows) {
  run_alone([]() -> task<> {
    co_await by_member();
    int sum = co_await by_function();
    sum += co_await scripted([](std::coroutine_handle<> awaiter) { return awaiter; });
    for (int i = 0; i < 100'000; ++i)
      sum += co_await scripted([](std::coroutine_handle<> awaiter) { awaiter(); });
    EXPECT_EQ(sum, 100'002);
    immovable named;
    EXPECT_EQ(*co_await named, 6);
  });
  EXPECT_EQ(*await(immovable()), 6);
}

TEST(a_foreign_awaitable, may_throw_or_block_while_it_suspends) {
  run_alone([]() -> task<> {
    EXPECT_THROW(co_await scripted([](std::coroutine_handle<>) { throw std::range_error("no"); }),
                 std::range_error);
    const int got = co_await scripted([](std::coroutine_handle<> awaiter) {
      this_fiber::sleep_for(100us);
      go(awaiter);
    });
    EXPECT_EQ(got, 1);
  });
}

TEST(a_foreign_awaitable, that_destroys_its_awaiter_is_reported) {
  EXPECT_TRUE(throws<std::logic_error>("destroyed its awaiter", [] {
    await(scripted([](std::coroutine_handle<> awaiter) { awaiter.destroy(); }));
  }));
}

TEST_P(foreign_awaitables, keep_a_cancelled_task_until_they_resume_it) {
  std::coroutine_handle<> kept;
  run([&] {
    fiber<int> handle = spawn([&]() -> task<int> {
      co_return co_await scripted([&](std::coroutine_handle<> awaiter) { kept = awaiter; });
    });
    until_parked(handle);
    handle.cancel();
    EXPECT_FALSE(handle.wait_for(1ms));
    kept.resume();
    EXPECT_EQ(handle.join(), 1);
  });
}

// The simplest coroutine that is not a task.
struct eager {
  struct promise_type {
    static eager get_return_object() { return {}; }
    static std::suspend_never initial_suspend() { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { std::terminate(); }
  };
};

eager guest(std::atomic<int>& result) {
  const int first = co_await after_a_yield(20);
  EXPECT_THROW(co_await failing("to the guest"), std::runtime_error);
  result = first + co_await ready(1);
}

TEST_P(foreign_awaitables, may_await_tasks_in_turn) {
  std::atomic<int> result = 0;
  run([&] {
    guest(result);
    yield_until([&] { return result != 0; });
  });
  EXPECT_EQ(result, 21);
}

}  // namespace
}  // namespace twill::test
