#include <twill/shared_stack.hpp>

#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include <twill/coroutine.hpp>

#include "support/process.hpp"
#include "support/throws.hpp"

namespace {

using namespace twill::test;
using twill::coroutine;
using twill::shared_stack;
using twill::yielder;
using shared_stacks = in_fresh_process;

// Calls `action` under `depth` frames, and checks afterwards that they are as it left them.
template <class Action>
void under_frames(unsigned depth, unsigned mark, const Action& action) {
  volatile unsigned frame[16];
  for (volatile unsigned& each : frame) each = mark + depth;
  depth == 0 ? action() : under_frames(depth - 1, mark, action);
  for (const volatile unsigned& each : frame) ASSERT_EQ(unsigned{each}, mark + depth);
}

// Coroutines on two shared stacks and on their own, which resume each other, yield and end at random.
class tangle {
 public:
  explicit tangle(unsigned seed) : random_(seed) {}

  void step() {
    const std::size_t index = random_() % members;
    member& chosen = members_[index];
    if (chosen.running) return;
    if (!chosen.handle || chosen.handle->done() || random_() % 30 == 0) {
      shared_stack* stack = index % 3 == 2 ? nullptr : &stacks_[index % 3];
      chosen.handle.emplace(twill::coroutine_options{.stack = stack},
                            [this](yielder& yield) { live(yield); });
    }
    chosen.running = true;
    chosen.handle->resume();
    chosen.running = false;
  }

  int checks = 0;

 private:
  struct member {
    std::optional<coroutine> handle;
    bool running = false;
  };

  void live(yielder& yield) {
    while (random_() % 20 != 0) {
      const auto mark = static_cast<unsigned>(random_());
      under_frames(mark % 12, mark, [&] { random_() % 2 == 0 ? yield() : step(); });
      ++checks;
    }
  }

  static constexpr std::size_t members = 12;

  std::minstd_rand random_;
  shared_stack stacks_[2];
  member members_[members];
};

TEST_F(shared_stacks, locals_survive_any_order_of_resuming_nesting_ending_and_destroying) {
  for (unsigned seed = 1; seed <= 5; ++seed) {
    tangle coroutines{seed};
    while (coroutines.checks < 2000 && !HasFailure()) coroutines.step();
  }
}

TEST_F(shared_stacks, a_resumers_locals_are_back_as_soon_as_the_coroutine_that_displaced_it_yields) {
  shared_stack shared;
  coroutine displacer({.stack = &shared}, [](yielder& yield) { under_frames(20, 1, yield); });
  coroutine({.stack = &shared}, [&] {
    int local = 1;
    coroutine([&] {
      while (displacer.resume()) ++local;
    }).resume();
    EXPECT_EQ(local, 2);
  }).resume();
}

TEST_F(shared_stacks, an_exception_passes_from_one_coroutine_to_another_on_the_same_stack) {
  shared_stack shared;
  coroutine inner({.stack = &shared}, [] { throw std::range_error("inner"); });
  EXPECT_THROW(coroutine({.stack = &shared}, [&] { inner.resume(); }).resume(), std::range_error);
}

TEST_F(shared_stacks, coroutines_outlive_the_handle_and_are_unwound_with_their_own_frames) {
  const auto token = std::make_shared<int>();
  const auto hold = [&](yielder& yield) {
    const std::shared_ptr<const int> local = token;
    yield();
  };
  auto shared = std::make_unique<shared_stack>();
  {
    coroutine first({.stack = shared.get()}, hold);
    coroutine second({.stack = shared.get()}, hold);
    shared.reset();
    first.resume();
    second.resume();
    EXPECT_EQ(token.use_count(), 3);
  }
  EXPECT_EQ(token.use_count(), 1);
}

TEST_F(shared_stacks, another_thread_is_refused_until_the_resume_returns) {
  shared_stack shared;
  coroutine waiting({.stack = &shared}, [](yielder& yield) { under_frames(3, 1, yield); });
  waiting.resume();
  const auto intrude = [&] {
    EXPECT_TRUE(throws<std::logic_error>("using its shared_stack", [&] { waiting.resume(); }));
  };
  coroutine({.stack = &shared}, [&] { std::thread{intrude}.join(); }).resume();
  std::thread{[&] { EXPECT_FALSE(waiting.resume()); }}.join();
}

TEST_F(shared_stacks, destroying_a_coroutine_while_another_thread_has_the_stack_says_what_was_skipped) {
  shared_stack shared;
  std::optional<coroutine> waiting;
  waiting.emplace(twill::coroutine_options{.stack = &shared}, [](yielder& yield) { yield(); });
  waiting->resume();
  testing::internal::CaptureStderr();
  coroutine({.stack = &shared}, [&] { std::thread{[&] { waiting.reset(); }}.join(); }).resume();
  EXPECT_NE(testing::internal::GetCapturedStderr().find("its locals were not destroyed"), std::string::npos);
}

TEST_F(shared_stacks, one_that_was_moved_from_is_refused) {
  shared_stack first{100'000};
  const shared_stack second = std::move(first);
  EXPECT_GE(second.size(), 100'000U);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_TRUE(throws<std::invalid_argument>("moved from", [&] { coroutine({.stack = &first}, [] {}); }));
}

TEST_F(shared_stacks, a_suspended_coroutine_costs_far_less_than_a_page) {
  if (sanitized) GTEST_SKIP();
  shared_stack shared;
  std::vector<coroutine> all;
  all.reserve(50'000);
  const std::size_t before = memory_in_use().resident;
  while (all.size() < all.capacity()) {
    all.emplace_back(twill::coroutine_options{.stack = &shared}, [](yielder& yield) { yield(); }).resume();
  }
  EXPECT_LT(memory_in_use().resident, before + all.size() * 1200);
}

// Calls `action` with more on the stack than there is memory left to copy it to.
template <class Action>
void under_huge_frame(const Action& action) {
  const volatile std::size_t size = 24 << 20;
  auto* frame = static_cast<volatile char*>(__builtin_alloca(size));
  frame[0] = 42;
  action();
  EXPECT_EQ(char{frame[0]}, 42);
}

TEST_F(shared_stacks, with_no_memory_to_copy_frames_to_the_switch_throws_and_nothing_is_lost) {
  if (sanitized) GTEST_SKIP();
  run_apart([] {
    shared_stack shared{32 << 20};
    coroutine small({.stack = &shared}, [](yielder& yield) {
      yield();
      under_huge_frame([&] { EXPECT_THROW(yield(), std::bad_alloc); });
    });
    const auto resume_small_in_vain = [&] { EXPECT_THROW(small.resume(), std::bad_alloc); };
    coroutine large({.stack = &shared}, [&](yielder& yield) {
      under_huge_frame(yield);
      under_huge_frame(resume_small_in_vain);
      EXPECT_FALSE(small.resume());
    });
    small.resume();
    large.resume();
    limit_address_space(4 << 20);
    resume_small_in_vain();
    EXPECT_FALSE(large.resume());
  });
}

}  // namespace
