// What belongs to a fiber must follow it to another thread, whatever the optimiser has cached.
#include <cerrno>
#include <cfenv>

#include <twill/coroutine.hpp>
#include <twill/fiber_local.hpp>
#include <twill/offload.hpp>

#include "scheduler/support.hpp"

namespace twill::test {
namespace {

template <class F>
void on_two_workers(F fn) {
  runtime({.workers = 2, .spare_threads = 0, .time_slice = 1ms}).run(fn);
}

TEST(after_a_migration, the_accessors_give_this_fiber_and_its_new_worker) {
  static fiber_local<int> local;
  on_two_workers([] {
    const fiber_id id = this_fiber::id();
    for (int round = 1; round < 10; ++round) {
      const unsigned before = this_fiber::worker();
      ++*local;
      migrate();
      EXPECT_NE(this_fiber::worker(), before);
      EXPECT_EQ(this_fiber::id(), id);
      EXPECT_EQ(*local, round);
    }
  });
}

TEST(after_a_migration, errno_is_kept_and_a_new_error_is_seen) {
  on_two_workers([] {
    for (int round = 0; round < 10; ++round) {
      errno = 1000 + round;
      migrate();
      EXPECT_EQ(errno, 1000 + round);
      EXPECT_EQ(close(-1), -1);
      EXPECT_EQ(errno, EBADF);
      migrate();
      EXPECT_THROW((void)std::stol("99999999999999999999999"), std::out_of_range);
    }
  });
}

TEST(after_a_migration, a_coroutine_still_yields_to_its_resumer_with_its_own_exception) {
  on_two_workers([] {
    int rethrown = 0;
    coroutine inner([&](yielder& yield) {
      try {
        throw 1;
      } catch (int) {
        migrate();
        yield();
        this_coroutine::yield();
        EXPECT_THROW(throw, int);
        ++rethrown;
      }
    });
    while (inner.resume()) {
      EXPECT_EQ(std::current_exception(), nullptr);
      migrate();
    }
    EXPECT_EQ(rethrown, 1);
  });
}

struct counted_error {
  explicit counted_error(int its_owner) : owner(its_owner) { ++alive; }
  counted_error(const counted_error& other) : counted_error(other.owner) {}
  ~counted_error() { --alive; }
  int owner;
  static inline std::atomic<int> alive{0};
};

TWILL_WORKER_SUITE(fiber_state_is_own);

TEST_P(fiber_state_is_own, each_fiber_rethrows_its_own_exception_and_each_is_destroyed_once) {
  run([] {
    auto all = spawn_many(30, [](int own) {
      try {
        const at_exit unwinding{[] {
          this_fiber::yield();
          EXPECT_EQ(std::uncaught_exceptions(), 1);
        }};
        this_fiber::yield();
        EXPECT_EQ(std::uncaught_exceptions(), 0);
        throw counted_error(own);
      } catch (const counted_error&) {
        EXPECT_EQ(spawn(std::current_exception).join(), nullptr);
        this_fiber::sleep_for(own % 5 * 50us);
        try {
          throw;
        } catch (const counted_error& again) {
          EXPECT_EQ(again.owner, own);
        }
      }
    });
    join_all(all);
  });
  EXPECT_EQ(counted_error::alive, 0);
}

TEST_P(fiber_state_is_own, rounding_and_errno_do_not_leak_between_fibers_or_to_the_next_on_a_stack) {
  run([] {
    auto all = spawn_many(30, [](int own) {
      EXPECT_EQ(std::fegetround(), FE_TONEAREST);
      const int mode = own % 2 == 0 ? FE_UPWARD : FE_DOWNWARD;
      std::fesetround(mode);
      const volatile double one = 1;
      const volatile double third = one / 3;
      errno = own;
      for (int round = 0; round < own % 4; ++round) {
        this_fiber::yield();
        EXPECT_EQ(errno, own);
        EXPECT_EQ(std::fegetround(), mode);
        const volatile double again = one / 3;
        EXPECT_EQ(again, third);
      }
    });
    join_all(all);
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
  });
}

TEST(a_pool_thread, keeps_no_rounding_mode_from_its_maker_or_an_earlier_call) {
  run_alone([] {
    std::fesetround(FE_UPWARD);
    for (int i = 0; i < 20; ++i) {
      EXPECT_EQ(offload([] {
                  const int found = std::fegetround();
                  return std::fesetround(FE_DOWNWARD), found;
                }),
                FE_TONEAREST);
    }
  });
}

}  // namespace
}  // namespace twill::test
