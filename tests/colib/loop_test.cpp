// The event loop, co_poll and conditions. None of it needs hooks.
#include <co_comm.h>
#include <fcntl.h>
#include <sys/wait.h>

#include <atomic>
#include <deque>
#include <memory>
#include <random>
#include <vector>

#include <twill/detail/base/thread_state.hpp>

#include "colib/routines.hpp"

namespace twill::test {
namespace {

struct loops : in_fresh_process {
  ~loops() override { co_cond_free(condition); }
  void wait(int timeout_ms = -1) const { EXPECT_EQ(co_cond_timedwait(condition, timeout_ms), 0); }

  stCoCond_t* condition = co_cond_alloc();
};

pollfd input_of(int fd) { return {.fd = fd, .events = POLLIN, .revents = -1}; }

TEST_F(loops, only_minus_one_ends_the_loop_and_waits_survive_that) {
  const started waiter([&] { wait(); });
  int result = -5;
  co_eventloop(co_get_epoll_ct(), [](void* last) { return ++*static_cast<int*>(last); }, &result);
  EXPECT_EQ(result, -1);
  EXPECT_EQ(co_cond_signal(condition), 0);
  EXPECT_FALSE(waiter.ended());
  run_one_turn();
  EXPECT_TRUE(waiter.ended());
}

TEST_F(loops, a_turn_takes_the_signalled_then_the_ready_then_the_late_then_the_newly_signalled) {
  const socket_pair ends;
  std::string order;
  const started late([&] {
    sleep_ms(1);
    order += 'c';
  });
  const started ready([&] {
    pollfd request = input_of(ends.near);
    poll_one(request);
    co_cond_signal(condition);
    order += 'b';
  });
  const started first([&] { wait(), order += 'a'; });
  const started last([&] { wait(), order += 'd'; });
  std::this_thread::sleep_for(2ms);
  ends.send_to_near();
  co_cond_signal(condition);
  EXPECT_EQ(order, "");
  run_one_turn();
  EXPECT_EQ(order, "abcd");
}

TEST_F(loops, without_a_callback_an_idle_loop_sleeps_until_something_is_due) {
  const auto sleep_and_count = [] {
    const started sleeper([] {
      sleep_ms(1);
      rusage before{};
      rusage after{};
      getrusage(RUSAGE_THREAD, &before);
      sleep_ms(100);
      getrusage(RUSAGE_THREAD, &after);
      _exit(after.ru_nvcsw - before.ru_nvcsw < 10 ? 0 : 1);
    });
    co_eventloop(co_get_epoll_ct(), nullptr, nullptr);
  };
  EXPECT_EXIT(sleep_and_count(), testing::ExitedWithCode(0), "");
}

TEST_F(loops, timers_follow_the_monotonic_clock_for_any_length) {
  static_assert(clock::is_steady);
  on_new_thread([&] {
    clock::time_point now{1ns};
    detail::this_thread().virtual_now = &now;
    const started sleeper([] { sleep_ms(61'000); });
    const started waiter([&] { wait(61'001); });
    for (const auto& [step, ended] : {std::pair{1000ms, 0}, {59'999ms, 0}, {1ms, 1}, {1ms, 2}}) {
      now += step;
      run_one_turn_without_sleeping();
      EXPECT_EQ(sleeper.ended() + waiter.ended(), ended);
    }
    detail::this_thread().virtual_now = nullptr;
  });
}

TEST_F(loops, co_poll_suspends_even_when_ready_unless_its_timeout_is_zero) {
  const socket_pair ends;
  ends.send_to_near();
  int calls = 0;
  const started poller([&] {
    for (const int timeout : {0, -1, 60'000}) {
      std::array requests{input_of(ends.near), input_of(-1), input_of(ends.far)};
      errno = EDOM;
      EXPECT_EQ(co_poll(co_get_epoll_ct(), requests.data(), requests.size(), timeout), 1);
      EXPECT_EQ(errno, EDOM);
      EXPECT_EQ(requests[0].revents, POLLIN);
      EXPECT_EQ(requests[1].revents | requests[2].revents, 0);
      ++calls;
    }
  });
  for (int turns = 1; turns <= 3; ++turns, run_one_turn()) EXPECT_EQ(calls, turns);
}

TEST_F(loops, co_poll_times_out_no_sooner_than_asked_in_a_coroutine_or_outside) {
  const socket_pair ends;
  const auto time_out = [&] {
    for (pollfd request : {input_of(ends.near), input_of(-1)}) {
      const stopwatch watch;
      EXPECT_EQ(poll_one(request, 5), 0);
      EXPECT_GE(watch.elapsed(), 5ms);
      EXPECT_EQ(request.revents, 0);
    }
  };
  time_out();
  finish(started(time_out));
}

TEST_F(loops, co_poll_gives_what_poll_gives) {
  const socket_pair hung_up;
  const socket_pair half_closed;
  shutdown(hung_up.far, SHUT_RDWR);
  shutdown(half_closed.far, SHUT_WR);
  const int file = open("/proc/self/exe", O_RDONLY);
  const std::vector<std::vector<pollfd>> cases{
      {input_of(file)},
      {input_of(1 << 30)},
      {input_of(900), input_of(half_closed.far)},
      {{half_closed.near, POLLRDHUP, 0}, {half_closed.near, POLLOUT, 0}},
      {{hung_up.near, 0, 0}, {hung_up.near, POLLPRI, 0}, input_of(hung_up.near)},
      std::vector(100, input_of(half_closed.near))};
  finish(started([&] {
    for (std::vector<pollfd> ours : cases) {
      std::vector<pollfd> kernels = ours;
      EXPECT_EQ(co_poll(co_get_epoll_ct(), ours.data(), ours.size(), -1),
                poll(kernels.data(), ours.size(), 0));
      for (std::size_t i = 0; i < ours.size(); ++i) EXPECT_EQ(ours[i].revents, kernels[i].revents);
    }
    EXPECT_EQ(co_poll(co_get_epoll_ct(), nullptr, 1, -1), -1);
    EXPECT_EQ(errno, EFAULT);
    pollfd lone = input_of(file);
    EXPECT_EQ(co_poll(co_get_epoll_ct(), &lone, 0x7fffffff, -1), -1);
    EXPECT_EQ(errno, EINVAL);
  }));
  close(file);
}

TEST_F(loops, any_number_wait_for_one_descriptor_each_for_its_own_events) {
  const socket_pair ends;
  const stCoRoutineAttr_t shared = on_new_shared_stack();
  const auto expect = [&](short event) {
    pollfd request{.fd = ends.near, .events = event, .revents = 0};
    EXPECT_EQ(poll_one(request), 1);
    EXPECT_EQ(request.revents & event, event);
  };
  const started first([&] { expect(POLLIN); }, shared);
  const started second([&] { expect(POLLIN); }, shared);
  const started urgent([&] { expect(POLLPRI); }, shared);
  const started closing([&] { expect(POLLRDHUP); }, shared);
  finish(started([&] { expect(POLLOUT); }, shared));
  ends.send_to_near();
  finish(first, second);
  EXPECT_FALSE(urgent.ended() || closing.ended());
  shutdown(ends.far, SHUT_WR);
  finish(closing);
}

TEST_F(loops, the_loops_of_several_threads_wait_for_one_descriptor) {
  for (const int count : {1, 2, 8}) {
    const socket_pair ends;
    std::atomic<int> waiting = 0;
    std::vector<std::jthread> threads(static_cast<std::size_t>(count));
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        pollfd request = input_of(ends.near);
        const started poller([&] { EXPECT_EQ(poll_one(request), 1); });
        ++waiting;
        finish(poller);
      });
    }
    while (waiting < count) std::this_thread::yield();
    ends.send_to_near();
  }
}

TEST_F(loops, an_early_resume_ends_a_wait_with_zero_and_leaves_nothing_behind) {
  const socket_pair ends;
  int stage = 0;
  const started waiter([&] {
    pollfd request = input_of(ends.near);
    EXPECT_EQ(poll_one(request, 1), 0);
    EXPECT_EQ(request.revents, 0);
    wait(1);
    stage = 1;
    co_yield_ct();
    stage = 2;
  });
  waiter.resume();
  waiter.resume();
  ends.send_to_near();
  const started next_in_line([&] { wait(), sleep_ms(3); });
  co_cond_signal(condition);
  finish(next_in_line);
  EXPECT_EQ(stage, 1);
}

TEST_F(loops, releasing_or_resetting_cancels_a_wait_at_any_stage) {
  std::mt19937 random(5);
  const socket_pair ends;
  for (int round = 0; round < 200; ++round) {
    const auto kind = random() % 3;
    auto victim = std::make_unique<routine>([&] {
      pollfd request = input_of(ends.near);
      kind == 0 ? wait(1) : kind == 1 ? sleep_ms(1) : static_cast<void>(poll_one(request, 1));
      ADD_FAILURE() << "a cancelled wait ended";
    });
    // It runs first in the turn, when the victim may be due as well.
    const started canceller([&] {
      wait();
      random() % 2 == 0 ? victim.reset() : co_reset(victim->get());
    });
    victim->resume();
    if (round == 100) ends.send_to_near();
    if (round % 20 == 0) std::this_thread::sleep_for(2ms);
    random() % 2 == 0 ? co_cond_signal(condition) : co_cond_broadcast(condition);
    if (random() % 2 == 0) canceller.resume();
    const started busy([&] { wait(); });
    co_cond_broadcast(condition);
    finish(canceller, busy);
  }
  finish(started([] { sleep_ms(3); }));
}

TEST_F(loops, signals_go_to_the_oldest_waiter_and_are_lost_without_one) {
  co_cond_signal(condition);
  std::string order;
  std::deque<started> waiters;
  for (const char name : {'a', 'b', 'c'})
    waiters.emplace_back([&, name] { wait('a' - name), order += name; });
  finish(started([&] { wait(2); }));
  EXPECT_EQ(order, "");
  co_cond_signal(condition);
  run_one_turn();
  EXPECT_EQ(order, "a");
  EXPECT_EQ(co_cond_broadcast(condition), 0);
  run_one_turn();
  EXPECT_EQ(order, "abc");
}

TEST_F(loops, a_condition_may_be_freed_under_its_waiters) {
  const started signalled([&] { wait(); });
  const started timed([&] { wait(2); });
  co_cond_signal(condition);
  EXPECT_EQ(co_cond_free(std::exchange(condition, nullptr)), 0);
  finish(signalled, timed);
}

TEST_F(loops, a_mutex_is_handed_on_in_order_and_a_resume_does_not_break_in) {
  clsCoMutex mutex;
  std::string order;
  const auto take = [&](char name) {
    const clsSmartLock guard(&mutex);
    order += name;
    sleep_ms(1);
    order += name;
  };
  const started first([&] { take('a'), take('d'); });
  const started second([&] { take('b'); });
  const started third([&] { take('c'); });
  third.resume();
  finish(first, second, third);
  EXPECT_EQ(order, "aabbccdd");
}

TEST_F(loops, what_belongs_to_another_thread_is_refused) {
  started waiter([&] { wait(); });
  stCoEpoll_t* const loop = co_get_epoll_ct();
  EXPECT_DEATH(on_new_thread([&] { co_cond_signal(condition); }), "more than one thread");
  EXPECT_DEATH(on_new_thread([&] { waiter.release(); }), "by another thread");
  EXPECT_DEATH(on_new_thread([&] { co_eventloop(loop, nullptr, nullptr); }), "calling thread's loop");
  EXPECT_DEATH(wait(), "outside a coroutine");
}

TEST_F(loops, a_coroutine_that_outlives_its_thread_can_be_released) {
  const socket_pair ends;
  std::unique_ptr<started> orphan;
  on_new_thread([&] {
    orphan = std::make_unique<started>([&] {
      pollfd request = input_of(ends.near);
      poll_one(request, 1);
    });
  });
  ends.send_to_near();
  pollfd request = input_of(ends.near);
  finish(started([&] { poll_one(request); }));
  EXPECT_FALSE(orphan->ended());
}

TEST_F(loops, parent_and_child_both_go_on_with_the_waits_from_before_a_fork) {
  run_apart([] {
    const socket_pair ends;
    pollfd request = input_of(ends.near);
    const started poller([&] { poll_one(request); });
    const started sleeper([] { sleep_ms(5); });
    run_one_turn();
    const pid_t child = fork_with_coroutines();
    finish(sleeper);
    if (child == 0) {
      ends.send_to_near();
      finish(poller);
      _exit(request.revents == POLLIN ? 0 : 1);
    }
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    ASSERT_EQ(status, 0);
    finish(poller);
    EXPECT_EQ(request.revents, POLLIN);
  });
}

}  // namespace
}  // namespace twill::test
