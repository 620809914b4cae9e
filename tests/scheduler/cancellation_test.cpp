#include <random>

#include "scheduler/support.hpp"

namespace twill::test {
namespace {

TWILL_WORKER_SUITE(cancellation);

// Runs `fn` in a fiber that is cancelled before it gets there.
template <class F>
void when_cancelled(F fn) {
  auto child = spawn([&] {
    {
      const shield until_then;
      yield_until(this_fiber::cancel_requested);
    }
    fn();
  });
  child.cancel();
  child.join();
}

TEST_P(cancellation, it_ends_a_wait_and_the_join_says_so) {
  run([] {
    auto child = spawn(park_until_cancelled);
    until_parked(child);
    child.cancel();
    EXPECT_THROW(child.join(), fiber_cancelled);
    EXPECT_FALSE(child.joinable());
  });
}

TEST_P(cancellation, it_is_sticky_and_a_join_cut_short_stays_joinable) {
  run([] {
    auto finished = spawn([] { return 1; });
    finished.wait();
    when_cancelled([&] {
      EXPECT_THROW(this_fiber::yield(), cancelled);
      EXPECT_THROW(this_fiber::sleep_for(0s), cancelled);
      EXPECT_THROW(this_fiber::sleep_for(1h), cancelled);
      EXPECT_THROW(finished.join(), cancelled);
    });
    EXPECT_EQ(finished.join(), 1);
  });
}

TEST(cancelling, a_fiber_cancelled_before_it_starts_still_starts) {
  run_alone([] {
    auto child = spawn(this_fiber::cancel_requested);
    child.cancel();
    EXPECT_TRUE(child.join());
  });
}

TEST_P(cancellation, it_is_noticed_at_whatever_instant_it_lands) {
  runtime workers({.workers = GetParam()});
  const auto never_ends = workers.spawn(park_until_cancelled);
  std::minstd_rand random(GetParam());
  for (int round = 0; round < 2000; ++round) {
    std::atomic<bool> started{false};
    auto child = workers.spawn([&] {
      started = true;
      for (volatile int i = round % 64; i > 0;) i = i - 1;
      round % 2 == 0 ? park_until_cancelled() : never_ends.wait();
    });
    // On a loaded machine the child may be long in starting, and then the cancellation comes first.
    for (int i = 0; i < 20'000 && !started;) ++i;
    for (volatile auto i = random() % 200; i > 0;) i = i - 1;
    child.cancel();
    ASSERT_THROW(child.join(), fiber_cancelled);
  }
}

TEST_P(cancellation, a_shield_holds_it_back_until_the_shield_is_gone) {
  run([] {
    auto blocker = spawn(park_until_cancelled);
    bool survived = false;
    auto child = spawn([&] {
      {
        const shield guard;
        blocker.wait();
        this_fiber::sleep_for(100us);
        survived = true;
      }
      this_fiber::yield();
    });
    until_parked(child);
    child.cancel();
    blocker.cancel();
    EXPECT_THROW(child.join(), fiber_cancelled);
    EXPECT_TRUE(survived);
  });
}

TEST_P(cancellation, waits_do_not_throw_while_the_fiber_unwinds_but_a_timeout_begun_there_fires) {
  run([] {
    bool cleaned_up = false;
    auto child = spawn([&] {
      const at_exit cleanup{[&] {
        this_fiber::sleep_for(100us);
        EXPECT_THROW(with_timeout(100us, park_until_cancelled), timed_out);
        cleaned_up = true;
      }};
      park_until_cancelled();
    });
    child.cancel();
    EXPECT_THROW(child.join(), fiber_cancelled);
    EXPECT_TRUE(cleaned_up);
  });
}

TEST_P(cancellation, destroying_or_assigning_over_a_handle_cancels_and_waits) {
  run([] {
    std::atomic<int> unwound{0};
    const auto parks = [&] {
      const at_exit note{[&] { ++unwound; }};
      park_until_cancelled();
    };
    when_cancelled([&] {
      auto child = spawn(parks);
      child = spawn(parks);
      EXPECT_EQ(unwound, 1);
    });
    EXPECT_EQ(unwound, 2);
  });
}

void check_timeouts() {
  const auto start = clock::now();
  try {
    with_timeout(2ms, park_until_cancelled);
    ADD_FAILURE();
  } catch (const timed_out& error) {
    EXPECT_EQ(error.code(), std::errc::timed_out);
  }
  EXPECT_GE(clock::now() - start, 2ms);
  EXPECT_NO_THROW(this_fiber::sleep_for(100us));
  EXPECT_EQ(with_timeout(1h, [] { return 1; }), 1);
  EXPECT_EQ(with_timeout(-1s, [] { return 2; }), 2);
  EXPECT_THROW(with_timeout(0s, this_fiber::yield), timed_out);
  EXPECT_THROW(with_deadline(clock::time_point::min(), this_fiber::yield), timed_out);
  EXPECT_THROW(with_timeout(1ms, [] { yield_until([] { return false; }); }), timed_out);
}

TEST_P(cancellation, a_timeout_interrupts_waits_never_early_and_keeps_a_late_result) { run(check_timeouts); }
TEST(timeouts, they_work_on_a_plain_thread) { check_timeouts(); }

TEST_P(cancellation, of_nested_timeouts_the_earlier_one_throws) {
  run([] {
    with_timeout(1h, [] { EXPECT_THROW(with_timeout(100us, park_until_cancelled), timed_out); });
    const auto outer_first = [] {
      try {
        with_timeout(1h, park_until_cancelled);
      } catch (const timed_out&) {
        ADD_FAILURE() << "the inner call threw";
      }
    };
    EXPECT_THROW(with_timeout(100us, outer_first), timed_out);
  });
}

TEST_P(cancellation, a_shield_holds_back_outer_timeouts_but_not_inner_ones) {
  run([] {
    bool survived = false;
    const auto body = [&] {
      {
        const shield guard;
        this_fiber::sleep_for(100us);
        EXPECT_THROW(with_timeout(100us, park_until_cancelled), timed_out);
        survived = true;
      }
      this_fiber::yield();
    };
    EXPECT_THROW(with_timeout(0s, body), timed_out);
    EXPECT_TRUE(survived);
  });
}

TEST_P(cancellation, a_real_one_wins_over_a_timeout_unless_shielded) {
  run([] {
    when_cancelled([] {
      EXPECT_THROW(with_timeout(0s, park_until_cancelled), cancelled);
      const shield guard;
      EXPECT_THROW(with_timeout(100us, park_until_cancelled), timed_out);
    });
  });
}

}  // namespace
}  // namespace twill::test
