// The twins of the locks, signals, channels and scopes. mixed_property_test.cpp has them under contention.
#include <memory>
#include <shared_mutex>
#include <thread>

#include <twill/twill.hpp>

#include "task/tasks.hpp"

// NOLINTBEGIN(bugprone-use-after-move): a value that was not sent must still be there.
namespace twill::test {
namespace {

using namespace std::chrono_literals;

TWILL_WORKER_SUITE(twins);

const std::string long_text(100, 'x');

TEST_P(twins, of_locks_time_out_nest_and_refuse_as_the_blocking_calls_do) {
  mutex plain;
  recursive_mutex nesting;
  shared_mutex shared;
  const auto outsider = [&]() -> task<int> {
    int taken = co_await plain.async_try_lock_for(50us);
    taken += co_await nesting.async_try_lock_until(clock::now());
    taken += co_await shared.async_try_lock_for(50us);
    const bool reading = co_await shared.async_try_lock_shared_for(0s);
    if (reading) shared.unlock_shared();
    co_return reading ? taken : -1;
  };
  run([&]() -> task<> {
    co_await plain.async_lock();
    const std::lock_guard first(plain, std::adopt_lock);
    EXPECT_THROW(co_await plain.async_lock(), std::logic_error);
    co_await nesting.async_lock();
    co_await nesting.async_lock();
    nesting.unlock();
    const std::lock_guard second(nesting, std::adopt_lock);
    co_await shared.async_lock_shared();
    const std::shared_lock third(shared, std::adopt_lock);
    EXPECT_THROW(co_await shared.async_lock(), std::logic_error);
    EXPECT_EQ(co_await spawn(outsider).async_join(), 0);
  });
}

TEST_P(twins, of_timed_waits_say_whether_they_were_in_time) {
  run([]() -> task<> {
    event flag;
    latch count(1);
    wait_group jobs(1);
    semaphore permits(0);
    promise<int> giver;
    future<int> result = giver.get_future();
    for (const int expected : {0, 5}) {
      int in_time = co_await flag.async_wait_for(50us);
      in_time += co_await count.async_wait_until(clock::now());
      in_time += co_await jobs.async_wait_for(0s);
      in_time += co_await permits.async_try_acquire_for(50us);
      const std::future_status status = co_await result.async_wait_for(50us);
      EXPECT_EQ(in_time + (status == std::future_status::ready), expected);
      if (expected != 0) break;
      flag.set();
      co_await count.async_arrive_and_wait();
      jobs.done();
      permits.release();
      giver.set_value(1);
    }
  });
}

TEST_P(twins, of_get_give_values_references_and_exceptions) {
  run([]() -> task<> {
    promise<std::unique_ptr<int>> box;
    promise<std::string> text;
    future<std::unique_ptr<int>> boxed = box.get_future();
    const shared_future<std::string> shared = text.get_future();
    future<void> broken = promise<void>().get_future();
    const fiber<> giver = spawn([&] {
      box.set_value(std::make_unique<int>(3));
      text.set_value(long_text);
    });
    EXPECT_EQ(*co_await boxed.async_get(), 3);
    EXPECT_THROW(co_await boxed.async_get(), std::future_error);
    const std::string& seen = co_await shared.async_get();
    EXPECT_EQ(&seen, &shared.get());
    EXPECT_THROW(co_await broken.async_get(), std::future_error);
  });
}

TEST_P(twins, of_condition_waits_end_with_the_lock_held) {
  mutex lock;
  condition_variable changed;
  bool ready = false;
  const auto is_ready = [&] { return ready; };
  run([&]() -> task<> {
    std::unique_lock guard(lock);
    EXPECT_EQ(co_await changed.async_wait_for(guard, 50us), std::cv_status::timeout);
    EXPECT_FALSE(co_await changed.async_wait_until(lock, clock::now(), is_ready));
    EXPECT_THROW(co_await async_with_timeout(50us, changed.async_wait(guard)), timed_out);
    EXPECT_TRUE(guard.owns_lock());
    const fiber<> notifier = spawn([&] {
      const std::lock_guard held(lock);
      ready = true;
      changed.notify_one();
    });
    co_await changed.async_wait(guard, is_ready);
    EXPECT_TRUE(ready);
  });
}

task<> meeting(barrier& line, const int& phases) {
  for (int phase = 1; phase <= 20; ++phase) {
    if (phase % 2 == 0) {
      co_await line.async_arrive_and_wait();
    } else {
      co_await line.async_wait(line.arrive());
    }
    EXPECT_EQ(phases, phase);
  }
}

TEST_P(twins, of_a_barrier_keep_step_and_await_its_completion) {
  int phases = 0;
  barrier line(3, [&]() -> task<> { phases += co_await after_a_yield(1); });
  run(when_all(meeting(line, phases), meeting(line, phases), meeting(line, phases)));
  EXPECT_EQ(phases, 20);
}

template <class Object, class Signal>
task<> destroying_at_once(Signal signal, auto wait) {
  for (int round = 0; round < 200; ++round) {
    auto object = std::make_unique<Object>();
    const fiber<> other = signal(*object);
    co_await wait(*object);
    object.reset();
  }
}

TEST_P(twins, let_the_waiter_destroy_the_object_at_once) {
  run(destroying_at_once<event>([](event& flag) { return spawn([&flag] { flag.set(); }); },
                                [](event& flag) { return flag.async_wait(); }));
  const auto one_job = [](wait_group& jobs) {
    jobs.add();
    return spawn([&jobs] { jobs.done(); });
  };
  run(destroying_at_once<wait_group>(one_job, [](wait_group& jobs) { return jobs.async_wait(); }));
  const auto hold = [](mutex& lock) {
    const channel<bool> locked;
    fiber<> holder = spawn([&lock, locked] {
      const std::lock_guard guard(lock);
      locked.send(true);
    });
    locked.recv();
    return holder;
  };
  run(destroying_at_once<mutex>(hold, [](mutex& lock) -> task<> {
    co_await lock.async_lock();
    lock.unlock();
  }));
}

task<int> joining(runtime& pool, int value) { co_return co_await pool.spawn(ready(value)).async_join(); }

TEST_P(twins, let_a_thread_leave_await_while_the_task_that_woke_it_goes_on) {
  runtime pool({.workers = GetParam()});
  for (int round = 0; round < 300; ++round) ASSERT_EQ(await(joining(pool, round)), round);
}

TEST_P(twins, of_send_leave_an_unsent_value_untouched) {
  run([]() -> task<> {
    const channel<std::string> texts(1);
    std::string value = long_text;
    co_await texts.async_send(value);
    EXPECT_EQ(co_await texts.async_send_for(std::move(value), 50us), send_status::full);
    EXPECT_THROW(co_await async_with_timeout(50us, texts.async_send(std::move(value))), timed_out);
    EXPECT_EQ(co_await texts.async_recv(), long_text);
    EXPECT_EQ(co_await texts.async_recv_for(50us), std::nullopt);
    co_await texts.async_send(long_text + "!");
    texts.close();
    EXPECT_FALSE(co_await texts.async_send(std::move(value)));
    EXPECT_EQ(co_await texts.async_send_until(value, clock::now()), send_status::closed);
    EXPECT_EQ(value, long_text);
    EXPECT_EQ(co_await texts.async_recv_until(clock::now()), long_text + "!");
    EXPECT_EQ(co_await texts.async_recv(), std::nullopt);
  });
}

TEST(an_async_send, keeps_a_copy_of_a_constant_or_a_plain_value) {
  run_alone([] {
    const channel<int> numbers;
    const channel<std::string> texts;
    std::string text = long_text;
    const fiber<bool> senders[] = {spawn(numbers.async_send(6 * 7)), spawn(texts.async_send(text))};
    text.clear();
    EXPECT_EQ(numbers.recv(), 42);
    EXPECT_EQ(texts.recv(), long_text);
  });
}

TEST(an_awaited_send, takes_its_value_off_a_shared_stack) {
  const channel<std::string> texts;
  const auto sender = [&](char letter) {
    std::string value(1, letter);
    if (letter == 'a') {
      await(texts.async_send(std::move(value)));
    } else {
      await(async_select(on_send(texts, std::move(value), [](bool) {})));
    }
  };
  run_alone([&] {
    std::vector<fiber<>> all;
    for (const char letter : {'a', 'b', 'a'}) {
      all.push_back(spawn({.shared_stack = true}, sender, letter));
      until_parked(all.back());
    }
    spawn({.shared_stack = true}, [] { std::string(long_text).clear(); }).join();
    for (const char* expected : {"a", "b", "a"}) EXPECT_EQ(texts.recv(), expected);
  });
}

TEST_P(twins, of_select_run_one_case_and_await_its_handler) {
  run([]() -> task<> {
    const channel<int> in(1);
    const channel<int> out(1);
    int seen = 0;
    const auto note = [&](std::optional<int> value) -> task<> { seen = co_await after_a_yield(*value); };
    const auto nothing = [] {};
    std::size_t ran = co_await async_select(on_recv(in, note), on_timeout(50us, nothing));
    EXPECT_EQ(ran, 1U);
    ran = co_await async_select(on_recv(in, note), on_send(out, 42, [](bool) {}));
    EXPECT_EQ(ran, 1U);
    ran = co_await async_select(on_recv(out, note).when(false), otherwise(nothing));
    EXPECT_EQ(ran, 1U);
    const fiber<> mover = spawn([&] { in.send(*out.recv()); });
    ran = co_await async_select(on_recv(in, note), on_timeout(for_ever, nothing));
    EXPECT_EQ(ran + static_cast<std::size_t>(seen), 42U);
    in.send(7);
    select(on_recv(in, note));
    EXPECT_EQ(seen, 7);
  });
}

task<> adding(std::atomic<int>& sum, int value) { sum += co_await after_a_yield(value); }

TEST_P(twins, of_with_scope_wait_for_tasks_and_fibers) {
  std::atomic<int> sum = 0;
  const auto body = [&](scope& children) -> task<int> {
    children.spawn(adding(sum, 1));
    children.spawn({.name = "named"}, adding, std::ref(sum), 2);
    children.spawn(
        [&sum, text = long_text]() -> task<> { co_await adding(sum, static_cast<int>(text.size())); });
    children.spawn([&] { sum += 4; });
    co_return co_await after_a_yield(9);
  };
  EXPECT_EQ(run(async_with_scope(body)), 9);
  EXPECT_EQ(run(async_with_scope({.limit = 1}, body)), 9);
  EXPECT_EQ(run([&] { return with_scope(body); }), 9);
  EXPECT_EQ(sum, 3 * 107);
}

TEST_P(twins, of_with_scope_cancel_the_rest_at_the_first_failure) {
  std::atomic<int> live = 0;
  for (const bool in_child : {false, true}) {
    const auto body = [&](scope& children) -> task<int> {
      children.spawn([](const token&) { return stuck(); }, token(live));
      if (in_child) children.spawn(failing("first"));
      task<int> own = in_child ? stuck() : failing("first");
      co_return co_await own;
    };
    run([&] {
      EXPECT_EQ(message_of<std::runtime_error>([&] { await(async_with_scope(body)); }), "first");
      EXPECT_EQ(live, 0);
    });
  }
}

TEST_P(twins, of_with_scope_pass_a_timeout_on_to_the_children) {
  const auto body = [](scope& children) { children.spawn(stuck()); };
  EXPECT_THROW(run(async_with_timeout(100us, async_with_scope(body))), timed_out);
}

template <class Callback>
concept repeatable = requires(Callback given) { timer::every(1s, std::move(given)); };
static_assert(repeatable<task<int> (*)()> && !repeatable<task<int>>);

TEST_P(twins, are_awaited_by_timers_and_call_once) {
  run([] {
    const channel<int> ticks;
    const timer once = timer::after(50us, ticks.async_send(1));
    EXPECT_EQ(ticks.recv(), 1);
    const timer often = timer::every(50us, [&]() -> task<> { co_await ticks.async_send(2); });
    EXPECT_EQ(*ticks.recv() + *ticks.recv(), 4);
    once_flag flag;
    std::atomic<int> sum = 0;
    call_once(flag, adding, sum, 5);
    EXPECT_EQ(sum, 5);
  });
}

template <class Mutex>
void time_out_after_being_woken() {
  runtime({.workers = 1, .spare_threads = 0, .time_slice = for_ever}).run([] {
    Mutex lock;
    lock.lock();
    const channel<bool> outcome;
    const auto deadline = clock::now() + 20ms;
    const auto hasty =
        spawn([&]() -> task<> { co_await outcome.async_send(co_await lock.async_try_lock_until(deadline)); });
    until_parked(hasty);
    auto patient = spawn([&] { const std::lock_guard guard(lock); });
    until_parked(patient);
    lock.unlock();
    lock.lock();
    std::this_thread::sleep_until(deadline);
    until_parked(hasty);
    lock.unlock();
    patient.join();
    EXPECT_EQ(outcome.recv(), false);
  });
}

TEST(an_async_lock, that_times_out_passes_its_turn_on_before_the_rest_of_its_expression_waits) {
  time_out_after_being_woken<mutex>();
  time_out_after_being_woken<recursive_mutex>();
}

}  // namespace
}  // namespace twill::test
// NOLINTEND(bugprone-use-after-move)
