#include <twill/coroutine.hpp>

#include <gtest/gtest.h>

#include <cerrno>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/process.hpp"
#include "support/throws.hpp"

namespace {

using namespace twill::test;
using twill::coroutine;
using twill::yielder;
namespace this_coroutine = twill::this_coroutine;

TEST(coroutines, run_only_while_resumed_and_say_whether_they_yielded) {
  std::string log;
  coroutine steps([&](yielder& yield) {
    log += 'a';
    yield();
    log += 'b';
    this_coroutine::yield();
    log += 'c';
  });
  EXPECT_EQ(log, "");
  EXPECT_FALSE(steps.done());
  while (steps.resume()) log += '-';
  EXPECT_EQ(log, "a-b-c");
  EXPECT_TRUE(steps.done());
}

TEST(coroutines, start_no_thread) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {});
  };
  const auto before = threads();
  coroutine([&] { EXPECT_LE(threads(), before); }).resume();
}

TEST(coroutines, take_a_move_only_function_and_drop_it_when_it_ends) {
  const auto token = std::make_shared<int>(0);
  coroutine holder([token, only = std::make_unique<int>(5)]() mutable { return *token = *only; });
  EXPECT_EQ(token.use_count(), 2);
  holder.resume();
  EXPECT_EQ(*token, 5);
  EXPECT_EQ(token.use_count(), 1);
}

TEST(coroutines, rethrow_what_escaped_and_are_then_done) {
  coroutine failing([](yielder& yield) {
    yield();
    throw std::range_error("escaped");
  });
  failing.resume();
  EXPECT_THROW(failing.resume(), std::range_error);
  EXPECT_TRUE(failing.done());
}

TEST(coroutines, share_their_resumers_errno) {
  coroutine sets([](yielder& yield) {
    EXPECT_EQ(errno, EDOM);
    errno = ERANGE;
    yield();
  });
  errno = EDOM;
  sets.resume();
  EXPECT_EQ(errno, ERANGE);
}

void nest(int depth, int& deepest) {
  if (depth == 0) {
    ++deepest;
    this_coroutine::yield();
    ++deepest;
    return;
  }
  coroutine inner([&] { nest(depth - 1, deepest); });
  while (inner.resume()) this_coroutine::yield();
}

TEST(coroutines, nest_deeply_and_each_yields_to_its_own_resumer) {
  int deepest = 0;
  coroutine outer([&] { nest(sanitized ? 200 : 5000, deepest); });
  EXPECT_TRUE(outer.resume());
  EXPECT_EQ(deepest, 1);
  EXPECT_FALSE(outer.resume());
  EXPECT_EQ(deepest, 2);
}

TEST(coroutines, return_to_whoever_resumed_them_last) {
  std::string log;
  coroutine common([&](yielder& yield) {
    for (;;) {
      log += 'c';
      yield();
    }
  });
  common.resume();
  coroutine other([&](yielder& yield) {
    common.resume();
    log += 'o';
    yield();
  });
  other.resume();
  common.resume();
  EXPECT_EQ(log, "ccoc");
  EXPECT_THROW(this_coroutine::yield(), std::logic_error);
}

TEST(coroutines, may_be_moved_while_they_run) {
  auto first = std::make_unique<std::optional<coroutine>>();
  std::optional<coroutine> second;
  first->emplace([&](yielder& yield) {
    yield();
    second = std::move(*first);
    first.reset();
    yield();
  });
  EXPECT_TRUE((*first)->resume());
  EXPECT_TRUE((*first)->resume());
  EXPECT_FALSE(second->resume());
}

TEST(coroutines, can_be_reset_to_start_again_without_unwinding) {
  struct counts_starts : twill::detail::coroutine_body {
    explicit counts_starts(std::string& to) : log(to) {}
    void run(twill::detail::coroutine_state&) override {
      log += 's';
      try {
        this_coroutine::yield();
      } catch (...) {
        log += 'u';
      }
    }
    std::string& log;
  };
  twill::shared_stack shared;
  for (twill::shared_stack* stack : {&shared, static_cast<twill::shared_stack*>(nullptr)}) {
    std::string log;
    auto* state = twill::detail::create_coroutine({.stack = stack}, new counts_starts{log});
    for (const int resumes : {1, 2, 1}) {
      for (int i = 0; i < resumes; ++i) EXPECT_EQ(resume_coroutine(state), i == 0);
      reset_coroutine(*state);
    }
    destroy_coroutine(state);
    EXPECT_EQ(log, "sss");
  }
}

struct logs_destruction {
  ~logs_destruction() { log += mark; }
  std::string& log;
  char mark;
};

TEST(destroying, an_unstarted_coroutine_runs_nothing) {
  const auto token = std::make_shared<int>(0);
  static_cast<void>(coroutine([token] { *token = 1; }));
  EXPECT_EQ(*token, 0);
  EXPECT_EQ(token.use_count(), 1);
}

TEST(destroying, a_suspended_coroutine_unwinds_it_and_those_it_owns) {
  std::string log;
  coroutine outer([&](yielder& yield) {
    const logs_destruction first{log, '1'};
    coroutine inner([&] {
      const logs_destruction second{log, '2'};
      this_coroutine::yield();
      log += "not reached";
    });
    inner.resume();
    try {
      yield();
    } catch (const std::exception&) {
      log += "not an error";
    }
  });
  outer.resume();
  outer = coroutine([] {});
  EXPECT_EQ(log, "21");
}

TEST(destroying, throws_again_from_each_yield_if_it_is_swallowed) {
  int swallowed = 0;
  coroutine([&](yielder& yield) {
    for (int i = 0; i < 3; ++i) {
      try {
        yield();
      } catch (...) {
        ++swallowed;
      }
    }
  }).resume();
  EXPECT_EQ(swallowed, 3);
}

TEST(destroying, lets_a_destructor_that_yields_carry_on) {
  struct yields {
    ~yields() {
      this_coroutine::yield();
      finished = true;
    }
    bool& finished;
  };
  bool finished = false;
  coroutine([&] {
    const yields local{finished};
    this_coroutine::yield();
  }).resume();
  EXPECT_TRUE(finished);
}

TEST(destroying, works_while_the_owner_is_itself_unwinding) {
  std::string log;
  const auto fail = [&] {
    coroutine owned([&](yielder& yield) {
      const logs_destruction local{log, 'x'};
      yield();
      log += "not reached";
    });
    owned.resume();
    throw std::range_error("owner");
  };
  EXPECT_THROW(fail(), std::range_error);
  EXPECT_EQ(log, "x");
}

TEST(destroying, prints_an_exception_that_has_nowhere_to_go) {
  testing::internal::CaptureStderr();
  coroutine([](yielder& yield) {
    try {
      yield();
    } catch (...) {
      throw std::range_error("a parting shot");
    }
  }).resume();
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "twill: an exception escaped a coroutine that was being destroyed: a parting shot\n");
}

using misuse = in_fresh_process;

TEST_F(misuse, resuming_a_finished_or_moved_from_coroutine_throws) {
  coroutine first([] {});
  coroutine second = std::move(first);
  second.resume();
  EXPECT_TRUE(throws<std::logic_error>("has finished", [&] { second.resume(); }));
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_TRUE(throws<std::logic_error>("moved from", [&] { first.resume(); }));
}

TEST_F(misuse, resuming_a_running_coroutine_throws_and_it_carries_on) {
  std::optional<coroutine> self;
  self.emplace([&](yielder& yield) {
    const auto check = [&] {
      EXPECT_TRUE(throws<std::logic_error>("already running", [&] { self->resume(); }));
    };
    check();
    yield();
    coroutine(check).resume();
  });
  EXPECT_TRUE(self->resume());
  EXPECT_FALSE(self->resume());
}

TEST_F(misuse, yielding_from_the_wrong_place_throws) {
  EXPECT_TRUE(throws<std::logic_error>("outside a coroutine", this_coroutine::yield));
  std::optional<yielder> leaked;
  const auto check = [&] { EXPECT_TRUE(throws<std::logic_error>("from outside it", *leaked)); };
  coroutine outer([&](yielder& yield) {
    leaked = yield;
    coroutine(check).resume();
    yield();
  });
  EXPECT_TRUE(outer.resume());
  check();
}

TEST_F(misuse, destroying_a_running_coroutine_aborts_with_the_cause) {
  std::optional<coroutine> self;
  self.emplace([&] { self.reset(); });
  EXPECT_DEATH(self->resume(), "twill: a coroutine was destroyed while it was running");
}

}  // namespace
