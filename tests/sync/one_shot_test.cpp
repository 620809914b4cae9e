// Promises, futures and call_once.
#include <memory>
#include <string>
#include <thread>

#include <twill/call_once.hpp>
#include <twill/event.hpp>
#include <twill/future.hpp>
#include <twill/select.hpp>

#include "sync/parking.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;

TWILL_WORKER_SUITE(futures);
TWILL_WORKER_SUITE(once_flags);

template <class F>
std::error_code future_error_of(F fn) {
  try {
    fn();
  } catch (const std::future_error& error) {
    return error.code();
  }
  return {};
}

TEST_P(futures, a_value_that_only_moves_comes_from_a_plain_thread) {
  run([] {
    promise<std::unique_ptr<int>> giver;
    auto result = giver.get_future();
    EXPECT_EQ(result.wait_for(100us), std::future_status::timeout);
    auto taker = spawn_parked([&] { return *result.get(); });
    const std::jthread setter([&] { giver.set_value(std::make_unique<int>(7)); });
    EXPECT_EQ(taker.join(), 7);
    EXPECT_FALSE(result.valid());
  });
}

TEST(promises, nothing_references_conversions_and_exceptions_all_arrive) {
  promise<void> nothing;
  nothing.set_value();
  const shared_future<void> signal = nothing.get_future();
  EXPECT_EQ(signal.wait_until(clock::now()), std::future_status::ready);
  signal.get();

  int target = 0;
  promise<int&> references[2];
  for (promise<int&>& each : references) each.set_value(target);
  EXPECT_EQ(&references[0].get_future().get(), &target);
  EXPECT_EQ(&references[1].get_future().share().get(), &target);

  promise<std::string> texts[2];
  texts[0].set_value("converted");
  texts[1].set_value({'a', 'b'});
  swap(texts[0], texts[1]);
  EXPECT_EQ(texts[0].get_future().get(), "ab");
  EXPECT_EQ(texts[1].get_future().get(), "converted");

  promise<int> failing;
  auto result = failing.get_future();
  failing.set_exception(std::make_exception_ptr(7));
  EXPECT_THROW(result.get(), int);
  EXPECT_FALSE(result.valid());
}

TEST_P(futures, all_who_share_one_see_the_same_object) {
  run([] {
    promise<std::string> giver;
    const shared_future<std::string> result = giver.get_future().share();
    const auto look = [result] { return &result.get(); };
    auto first = spawn_parked(look);
    auto second = spawn_parked(look);
    giver.set_value("shared");
    EXPECT_EQ(first.join(), &result.get());
    EXPECT_EQ(*second.join(), "shared");
  });
}

TEST_P(futures, select_waits_for_futures_and_events_and_consumes_nothing) {
  run([] {
    promise<int> givers[2];
    future<int> single = givers[0].get_future();
    const shared_future<int> shared = givers[1].get_future();
    auto flag = std::make_unique<event>();
    const auto first_ready = [&] {
      return select(on_ready(single, [] {}), on_ready(shared, [] {}), on_ready(*flag, [] {}));
    };
    auto waiter = spawn_parked(first_ready);
    flag->set();
    EXPECT_EQ(waiter.join(), 2U);
    EXPECT_TRUE(flag->is_set());
    flag->reset();

    waiter = spawn_parked(first_ready, {.shared_stack = true});
    givers[1].set_value(2);
    EXPECT_EQ(waiter.join(), 1U);

    waiter =
        spawn_parked([&] { return select(on_ready(*flag, [] {}), on_ready(single, [&] { flag.reset(); })); });
    givers[0].set_value(1);
    EXPECT_EQ(waiter.join(), 1U);
    EXPECT_EQ(single.get() + shared.get(), 3);
  });
}

TEST_P(futures, a_get_that_is_cut_short_loses_nothing) {
  run([] {
    promise<int> giver;
    auto result = giver.get_future();
    EXPECT_THROW(with_timeout(100us, [&] { result.get(); }), timed_out);
    giver.set_value(7);
    EXPECT_THROW(with_timeout(0s, [&] { result.get(); }), timed_out);
    EXPECT_EQ(result.get(), 7);
  });
}

TEST_P(futures, a_promise_that_is_dropped_or_overwritten_is_broken) {
  run([] {
    promise<int> giver;
    auto first = giver.get_future();
    auto waiter = spawn_parked([&] { first.wait(); });
    giver = promise<int>();
    waiter.join();
    EXPECT_EQ(future_error_of([&] { first.get(); }), std::future_errc::broken_promise);
    auto second = promise<void>().get_future();
    EXPECT_EQ(future_error_of([&] { second.get(); }), std::future_errc::broken_promise);
  });
}

TEST(promises, misuse_is_named_and_leaves_the_first_result) {
  promise<int> giver;
  auto result = giver.get_future();
  EXPECT_EQ(future_error_of([&] { (void)giver.get_future(); }), std::future_errc::future_already_retrieved);
  EXPECT_THROW(giver.set_exception(nullptr), std::invalid_argument);
  giver.set_value(1);
  EXPECT_EQ(future_error_of([&] { giver.set_value(2); }), std::future_errc::promise_already_satisfied);
  EXPECT_EQ(future_error_of([&] { giver.set_exception(std::make_exception_ptr(3)); }),
            std::future_errc::promise_already_satisfied);
  EXPECT_EQ(result.get(), 1);
  EXPECT_EQ(future_error_of([&] { result.get(); }), std::future_errc::no_state);
  EXPECT_EQ(future_error_of([] { shared_future<int>().wait(); }), std::future_errc::no_state);
}

struct brittle {
  explicit brittle(const std::shared_ptr<bool>& trigger) : breaks(trigger) {}
  // NOLINTNEXTLINE(performance-noexcept-move-constructor,performance-move-constructor-init)
  brittle(brittle&& other) : breaks(other.breaks) {
    if (*breaks) throw 7;
  }
  std::shared_ptr<bool> breaks;
};

TEST(promises, a_move_that_throws_leaves_promise_and_future_usable) {
  const auto breaks = std::make_shared<bool>(true);
  {
    promise<brittle> giver;
    auto result = giver.get_future();
    EXPECT_THROW(giver.set_value(brittle(breaks)), int);
    EXPECT_EQ(result.wait_for(0s), std::future_status::timeout);
    *breaks = false;
    giver.set_value(brittle(breaks));
    *breaks = true;
    EXPECT_THROW(result.get(), int);
    *breaks = false;
    EXPECT_EQ(result.get().breaks, breaks);
  }
  EXPECT_EQ(breaks.use_count(), 1);
}

TEST_P(futures, a_result_set_for_the_exit_appears_only_then) {
  run([] {
    future<int> value;
    future<void> failure;
    event go;
    auto setter = spawn_parked([&] {
      promise<int> first;
      promise<void> second;
      value = first.get_future();
      failure = second.get_future();
      first.set_value_at_thread_exit(7);
      second.set_exception_at_thread_exit(std::make_exception_ptr(8));
      go.wait();
    });
    EXPECT_EQ(value.wait_for(0s), std::future_status::timeout);
    go.set();
    EXPECT_EQ(value.get(), 7);
    setter.join();
    EXPECT_THROW(failure.get(), int);
  });
}

TEST_P(once_flags, one_caller_runs_and_the_others_return_only_after_it) {
  run([] {
    once_flag flag;
    int total = 0;
    const auto add = [&](int amount) {
      this_fiber::sleep_for(1ms);
      total += amount;
    };
    in_fibers(20, [&](int) {
      call_once(flag, add, 7);
      EXPECT_EQ(total, 7);
    });
  });
}

TEST_P(once_flags, after_a_throw_the_next_waiter_that_is_left_runs) {
  run([] {
    once_flag flag;
    event never;
    int runner = 0;
    auto failing = spawn_parked([&] { call_once(flag, [&] { never.wait(); }); });
    const auto queue_up = [&](int index) {
      return spawn_parked([&, index] { call_once(flag, [&] { runner = index; }); });
    };
    fiber<> waiters[] = {queue_up(0), queue_up(1), queue_up(2)};
    waiters[0].cancel();
    failing.cancel();
    EXPECT_THROW(waiters[0].join(), fiber_cancelled);
    waiters[1].join();
    waiters[2].join();
    EXPECT_EQ(runner, 1);
  });
}

TEST(once_flag_misuse, a_call_from_inside_the_call_is_named_and_leaves_it_usable) {
  once_flag flag;
  const auto nest = [&] { call_once(flag, [&] { call_once(flag, [] {}); }); };
  EXPECT_TRUE(mentions(message_of<std::logic_error>(nest), "wait for itself"));
  bool ran = false;
  call_once(flag, [&] { ran = true; });
  EXPECT_TRUE(ran);
}

}  // namespace
}  // namespace twill::test
