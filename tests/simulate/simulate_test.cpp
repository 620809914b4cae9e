// One run: its result, its clock, how it gets stuck and how it ends.
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include <twill/channel.hpp>
#include <twill/coroutine.hpp>
#include <twill/event.hpp>
#include <twill/file.hpp>
#include <twill/mutex.hpp>
#include <twill/no_preempt.hpp>
#include <twill/offload.hpp>
#include <twill/readiness.hpp>
#include <twill/resolve.hpp>
#include <twill/select.hpp>
#include <twill/signal_set.hpp>
#include <twill/simulate.hpp>
#include <twill/task.hpp>
#include <twill/tcp.hpp>
#include <twill/timer.hpp>
#include <twill/wait_group.hpp>

#include "support/process.hpp"
#include "support/runtimes.hpp"
#include "support/throws.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;

void for_many_seeds(const std::function<void()>& fn, const simulate_options& options = {}) {
  EXPECT_EQ(explore(30, fn, options), std::nullopt);
}

std::string deadlock_of(const std::function<void()>& fn, const simulate_options& options = {}) {
  return message_of<deadlock>([&] { simulate(5, fn, options); });
}

clock::duration time_of(const std::function<void()>& fn) {
  const clock::time_point start = clock::now();
  fn();
  return clock::now() - start;
}

struct on_exit {
  ~on_exit() { action(); }
  std::function<void()> action;
};

TEST(a_simulation, returns_any_result_and_passes_the_seed) {
  int kept = 0;
  EXPECT_EQ(simulate(7, [](std::uint64_t seed) { return seed + 1; }), 8U);
  EXPECT_EQ(*simulate(0, [owned = std::make_unique<int>(3)]() mutable { return std::move(owned); }), 3);
  EXPECT_EQ(&simulate(0, [&]() -> int& { return kept; }), &kept);
}

TEST(a_simulation, rethrows_the_first_exception_of_its_function_or_a_detached_fiber) {
  EXPECT_THROW(simulate(0, [] { throw std::range_error("own"); }), std::range_error);
  EXPECT_THROW(simulate(0, [] { throw cancelled{}; }), fiber_cancelled);
  const auto fail_apart = [] {
    go([] { throw std::range_error("first"); });
    try {
      event().wait();
    } catch (const cancelled&) {
      throw std::domain_error("second");
    }
  };
  EXPECT_THROW(simulate(0, fail_apart), std::range_error);
}

TEST(a_simulation, runs_everything_on_the_calling_thread_and_leaves_it_as_it_was) {
  const std::thread::id caller = std::this_thread::get_id();
  const fiber_id id = this_fiber::id();
  for_many_seeds([&] {
    const auto thread = [] { return std::this_thread::get_id(); };
    EXPECT_EQ(spawn({.worker = 0}, thread).join(), caller);
    EXPECT_EQ(spawn({.shared_stack = true}, thread).join(), caller);
    EXPECT_EQ(offload(thread), caller);
  });
  EXPECT_EQ(this_fiber::id(), id);
  const auto before = std::chrono::steady_clock::now();
  EXPECT_LE(before, clock::now());
  EXPECT_LE(clock::now(), before + 1h);
  EXPECT_NE(offload([] { return std::this_thread::get_id(); }), caller);
}

TEST(a_simulation, can_be_started_by_a_fiber_a_coroutine_and_many_threads_at_once) {
  const auto sleep_an_hour = [] {
    for_many_seeds([] { EXPECT_EQ(time_of([] { this_fiber::sleep_for(1h); }), 1h); });
  };
  runtime host({.workers = 2});
  const std::jthread beside(sleep_an_hour);
  fiber<> other = host.spawn(sleep_an_hour);
  host.run(sleep_an_hour);
  other.join();
  coroutine(sleep_an_hour).resume();
}

TEST(a_simulation, never_abandons_an_offloaded_call_and_passes_on_its_exception) {
  for_many_seeds([] {
    const auto slow = [] { return time_of([] { this_fiber::sleep_for(2s); }); };
    EXPECT_EQ(with_timeout(1s, [&] { return offload(slow); }), 2s);
    EXPECT_THROW(offload([] { throw std::range_error("inline"); }), std::range_error);
  });
}

TEST(a_simulation, refuses_real_io_other_runtimes_and_itself) {
  runtime outside({.workers = 1});
  tcp_listener listener = tcp_listener::bind("127.0.0.1", 0);
  simulate(0, [&] {
    const auto refused = [](const std::function<void()>& fn) {
      return throws<std::logic_error>("under simulate", fn);
    };
    EXPECT_TRUE(refused([] { tcp_listener::bind("127.0.0.1", 0); }));
    EXPECT_TRUE(refused([&] { tcp_stream::connect(listener.local_endpoint()); }));
    EXPECT_TRUE(refused([&] { listener.accept(); }));
    EXPECT_TRUE(refused([&] { wait_readable(listener.native_handle()); }));
    EXPECT_TRUE(refused([&] { select(on_readable(listener.native_handle(), [] {})); }));
    EXPECT_TRUE(refused([] { file::open("/dev/null", 0); }));
    EXPECT_TRUE(refused([] { resolve("localhost", 80); }));
    EXPECT_TRUE(refused([] { signal_set{SIGUSR1}.wait(); }));
    EXPECT_TRUE(refused([] { runtime({.workers = 1}).stats(); }));
    EXPECT_TRUE(refused([&] { outside.run([] {}); }));
    EXPECT_TRUE(refused([] { simulate(0, [] {}); }));
  });
  const auto simulate_nothing = [] {
    return throws<std::logic_error>("shared_stack", [] { simulate(0, [] {}); });
  };
  EXPECT_TRUE(outside.spawn({.shared_stack = true}, simulate_nothing).join());
}

TEST(a_simulation, names_a_bad_option) {
  const auto refuses = [](const char* field, const simulate_options& options) {
    return throws<std::invalid_argument>(field, [&] { simulate(0, [] {}, options); }) &&
           throws<std::invalid_argument>(field, [&] { std::ignore = explore(1, [] {}, options); });
  };
  EXPECT_TRUE(refuses("simulate_options::time_limit", {.time_limit = -1s}));
  EXPECT_TRUE(refuses("simulate_options::depth", {.depth = 0}));
  EXPECT_TRUE(refuses("simulate_options::depth", {.depth = 65}));
  EXPECT_TRUE(refuses("simulate_options::step_limit", {.step_limit = 0}));
  EXPECT_TRUE(refuses("simulate_options::longest_step", {.longest_step = -1ns}));
  EXPECT_TRUE(refuses("simulate_options::stack_size", {.stack_size = SIZE_MAX}));
}

TEST(a_simulation, heeds_priorities_and_their_changes_unless_told_not_to) {
  std::set<std::string> orders;
  const auto race = [&] {
    std::string order;
    this_fiber::set_priority(0);
    fiber<> idle = spawn({.priority = background}, [&] { order += 'd'; });
    fiber<> plain = spawn([&] { order += 'c'; });
    fiber<> urgent = spawn({.priority = 20}, [&] { order += 'b'; });
    fiber<> raised = spawn([&] { order += 'a'; });
    raised.set_priority(10);
    this_fiber::sleep_for(1s);
    orders.insert(order);
  };
  for_many_seeds(race);
  EXPECT_EQ(orders, std::set<std::string>{"abcd"});
  for_many_seeds(race, {.ignore_priorities = true});
  EXPECT_GT(orders.size(), 3U);
}

TEST(a_simulation, switches_no_fiber_out_under_no_preempt) {
  for_many_seeds([] {
    mutex lock;
    int total = 0;
    const auto add_one = [&] {
      const no_preempt guard;
      const int seen = total;
      lock.lock();
      lock.unlock();
      total = seen + 1;
    };
    fiber<> other = spawn(add_one);
    add_one();
    other.join();
    EXPECT_EQ(total, 2);
  });
}

TEST(virtual_time, passes_exactly_and_only_while_all_wait) {
  for_many_seeds([] {
    EXPECT_EQ(time_of([] { this_fiber::sleep_for(300 * 24h + 1ns); }), 300 * 24h + 1ns);
    EXPECT_EQ(time_of([] { EXPECT_THROW(with_timeout(5min, [] { event().wait(); }), timed_out); }), 5min);
    EXPECT_EQ(time_of([] { select(on_timeout(3ns, [] {})); }), 3ns);
    EXPECT_EQ(time_of([] { spawn(this_fiber::yield).join(); }), 0s);
    int ticks = 0;
    const timer ticker = timer::every(1h, [&] { ++ticks; });
    this_fiber::sleep_for(24h + 1min);
    EXPECT_EQ(ticks, 24);
  });
}

TEST(virtual_time, wakes_many_sleepers_each_at_its_own_deadline) {
  simulate(1, [] {
    wait_group sleepers(300);
    for (int n = 0; n < 300; ++n) {
      go([&, length = n * 7919 % 100 * (n % 2 == 0 ? clock::duration(1min) : 1ns)] {
        EXPECT_EQ(time_of([&] { this_fiber::sleep_for(length); }), length);
        sleepers.done();
      });
    }
    sleepers.wait();
  });
}

TEST(virtual_time, lets_either_a_timeout_or_a_wake_up_of_the_same_instant_win) {
  std::set<bool> outcomes;
  for_many_seeds([&] {
    event reply;
    const timer sender = timer::after(1s, [&] { reply.set(); });
    outcomes.insert(reply.wait_for(1s));
  });
  EXPECT_EQ(outcomes.size(), 2U);
}

TEST(virtual_time, passes_during_work_if_steps_take_time) {
  std::set<bool> outcomes;
  const auto race = [&] { outcomes.insert(spawn(this_fiber::yield).wait_for(1ms)); };
  for_many_seeds(race);
  EXPECT_EQ(outcomes, std::set<bool>{true});
  for_many_seeds(race, {.longest_step = 2ms});
  EXPECT_EQ(outcomes.size(), 2U);
}

TEST(virtual_time, passes_for_fibers_that_poll) {
  simulate(0, [] {
    const fiber<> sleeper = spawn([] { this_fiber::sleep_for(1ms); });
    EXPECT_GE(time_of([&] { yield_until([&] { return sleeper.state() == fiber_state::finished; }); }), 1ms);
    const clock::time_point end = clock::now() + 1ms;
    yield_until([&] { return clock::now() >= end; });
  });
}

TEST(polling, never_starves_the_fiber_that_it_waits_for) {
  const auto poll_for_another = [] {
    event done;
    const fiber<> setter = spawn([&] { done.set(); });
    while (!done.is_set()) {
    }
  };
  EXPECT_EQ(explore(6, poll_for_another, {.strategy = schedule_strategy::pct, .depth = 1}), std::nullopt);
}

TEST(a_stuck_simulation, gives_every_wait_and_the_seed_and_unwinds_a_cycle_of_locks) {
  int unwound = 0;
  const auto cross = [&](mutex& first, mutex& second) {
    const on_exit count{[&] { ++unwound; }};
    const std::lock_guard outer(first);
    this_fiber::sleep_for(1500ms);
    const std::lock_guard inner(second);
  };
  const auto tangle = [&] {
    mutex north;
    mutex south;
    go([] { channel<int>().recv(); });
    fiber<> left = spawn({.name = "left"}, cross, std::ref(north), std::ref(south));
    const fiber<> right = spawn({.name = "right"}, cross, std::ref(south), std::ref(north));
    left.join();
  };
  EXPECT_EQ(deadlock_of(tangle), R"(twill: deadlock after 1.5 s of virtual time: no fiber can run
  fiber 1 "main" waits in join for fiber 3 "left"
  fiber 2 waits in channel recv
  fiber 3 "left" waits in mutex for fiber 4 "right"
  fiber 4 "right" waits in mutex for fiber 3 "left"
To replay it, call twill::simulate(5, ...) with the same function and options.)");
  EXPECT_EQ(unwound, 2);
}

TEST(a_stuck_simulation, unwinds_detached_fibers_before_the_locals_that_they_use) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    std::string ends;
    const auto tangle = [&] {
      const on_exit note{[&] { ends += 'm'; }};
      mutex locks[2];
      for (const int own : {0, 1}) {
        go([&, own] {
          const on_exit child_note{[&] { ends += 'c'; }};
          const std::lock_guard outer(locks[own]);
          this_fiber::sleep_for(1s);
          const std::lock_guard inner(locks[1 - own]);
        });
      }
      event().wait();
    };
    EXPECT_THROW(simulate(seed, tangle), deadlock);
    EXPECT_EQ(ends, "ccm");
  }
}

TEST(a_stuck_simulation, is_one_that_would_pass_its_time_limit_of_a_year_by_default) {
  const auto sleep_for = [](clock::duration length) { return [=] { this_fiber::sleep_for(length); }; };
  simulate(0, sleep_for(365 * 24h));
  EXPECT_TRUE(mentions(deadlock_of(sleep_for(366 * 24h)), "time_limit\n  fiber 1 \"main\" waits in sleep"));
  simulate(0, sleep_for(1s), {.time_limit = 1s});
  EXPECT_TRUE(mentions(deadlock_of(sleep_for(1s + 1ns), {.time_limit = 1s}), "time_limit"));
  simulate(0, sleep_for(std::chrono::years(200)), {.time_limit = clock::duration::max()});
  const auto wait_beside_a_ticker = [] {
    const timer ticker = timer::every(24h, [] {});
    event().wait();
  };
  EXPECT_TRUE(mentions(deadlock_of(wait_beside_a_ticker), "\"main\" waits in event"));
}

TEST(a_stuck_simulation, is_also_one_that_stays_busy_past_its_step_limit) {
  const std::string report = deadlock_of([] { yield_until([] { return false; }); }, {.step_limit = 100});
  EXPECT_TRUE(mentions(report, "step_limit steps\n  fiber 1 \"main\" is ready to run"));
  const auto rest_often = [] {
    for (int n = 0; n < 200; ++n) this_fiber::sleep_for(1s);
  };
  simulate(0, rest_often, {.step_limit = 100});
}

TEST(leftover_fibers, are_cancelled_and_may_take_time_and_spawn_while_they_unwind) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    int ended = 0;
    const auto wait_for_ever = [&] {
      const on_exit count{[&] { ++ended; }};
      event().wait();
    };
    const auto leave_some = [&] {
      go(wait_for_ever);
      go([&] {
        const on_exit tidy_up{[&] {
          this_fiber::sleep_for(1h);
          go(wait_for_ever);
        }};
        yield_until([] { return false; });
      });
      return 3;
    };
    EXPECT_EQ(simulate(seed, leave_some), 3);
    EXPECT_EQ(ended, 2);
  }
}

TEST(leftover_fibers, fail_the_run_if_they_throw) {
  const auto object_to_cancellation = [] {
    try {
      event().wait();
    } catch (const cancelled&) {
      throw std::range_error("late");
    }
  };
  EXPECT_THROW(simulate(0, [&] { go(object_to_cancellation); }), std::range_error);
}

task<clock::duration> nap_offload_and_time_out() {
  const clock::time_point start = clock::now();
  co_await async_sleep_for(1h);
  EXPECT_EQ(co_await async_offload([] { return 4; }), 4);
  EXPECT_THROW(co_await async_with_timeout(1min, async_sleep_for(1h)), timed_out);
  this_fiber::sleep_for(1s);
  co_return clock::now() - start;
}

TEST(simulated_tasks, are_awaited_and_live_in_virtual_time) {
  for (std::uint64_t seed = 0; seed < 20; ++seed)
    EXPECT_EQ(simulate(seed, nap_offload_and_time_out), 1h + 1min + 1s);
}

task<> add_one_slowly(int& total) {
  const int seen = total;
  co_await async_yield();
  total = seen + 1;
}

TEST(simulated_tasks, race_as_the_seed_says) {
  const auto race = []() -> task<int> {
    int total = 0;
    fiber<> other = spawn(add_one_slowly(total));
    co_await add_one_slowly(total);
    co_await other.async_join();
    co_return total;
  };
  std::set<int> totals;
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    totals.insert(simulate(seed, race));
    EXPECT_EQ(simulate(seed, race), simulate(seed, race));
  }
  EXPECT_EQ(totals, (std::set{1, 2}));
}

TEST(simulated_tasks, are_named_and_unwound_when_stuck) {
  bool unwound = false;
  const auto oversleep = [&]() -> task<> {
    const on_exit note{[&] { unwound = true; }};
    co_await async_sleep_for(std::chrono::years(2));
  };
  const std::string report = deadlock_of([&] { spawn({.name = "dozer"}, oversleep).join(); });
  EXPECT_TRUE(mentions(report, "2 \"dozer\" waits in sleep"));
  EXPECT_TRUE(unwound);
}

using a_simulating_process = in_fresh_process;

void simulate_after_a_leak() {
  deadlock_of([] {
    const shield stubborn;
    event().wait();
  });
  _exit(simulate(0, [] { return 3; }));
}

TEST_F(a_simulating_process, reports_and_leaks_a_fiber_that_cannot_unwind_and_goes_on) {
  EXPECT_EXIT(simulate_after_a_leak(), testing::ExitedWithCode(3),
              "1 fiber.s. could not unwind.*\"main\" waits in event.*simulate.5,");
}

}  // namespace
}  // namespace twill::test
