// Coroutines, their stacks and their data.
#include <co_closure.h>
#include <co_routine_specific.h>
#include <malloc.h>

#include <cfenv>
#include <cstring>
#include <deque>
#include <stdexcept>
#include <vector>

#include <twill/coroutine.hpp>

#include "colib/routines.hpp"

void yield_by_old_name(stCoRoutine_t*) __asm__("_Z8co_yieldP13stCoRoutine_t");

namespace twill::test {
namespace {

struct routines : in_fresh_process {};

// Touches `bytes` of stack, from the top down.
[[gnu::noinline]] void use_stack(std::size_t bytes) {
  auto* const area = static_cast<volatile char*>(__builtin_alloca(bytes));
  for (std::size_t left = bytes; left >= 512; left -= 512) area[left - 512] = 1;
}

// Fills a local, and expects it to be the same after each of `yields`.
void keep_locals(char mark, int yields) {
  std::array<volatile char, 300> locals;
  for (volatile char& each : locals) each = mark;
  while (yields-- > 0) {
    co_yield_ct();
    for (const char each : locals) ASSERT_EQ(each, mark);
  }
}

stCoRoutineAttr_t with_stack_size(int bytes) {
  stCoRoutineAttr_t attributes;
  attributes.stack_size = bytes;
  return attributes;
}

TEST_F(routines, control_goes_back_to_the_latest_resumer) {
  std::string order;
  const routine inner([&] {
    order += 'a';
    co_yield_ct();
    order += 'c';
    co_yield_env(co_get_curr_thread_env());
    order += 'e';
  });
  const routine outer([&] {
    inner.resume();
    order += 'd';
    yield_by_old_name(inner.get());
    order += 'f';
  });
  EXPECT_EQ(inner.get()->cStart, 0);
  inner.resume();
  order += 'b';
  outer.resume();
  EXPECT_TRUE(inner.get()->cStart != 0 && !inner.ended());
  inner.resume();
  outer.resume();
  EXPECT_EQ(order, "abcdef");
  EXPECT_TRUE(inner.ended() && outer.ended());
}

TEST_F(routines, a_thread_has_no_handle_until_it_has_state) {
  on_new_thread([] {
    co_enable_hook_sys();
    EXPECT_FALSE(co_is_enable_sys_hook());
    EXPECT_EQ(co_self(), nullptr);
    EXPECT_EQ(co_get_curr_thread_env(), nullptr);
    stCoEpoll_t* const loop = co_get_epoll_ct();
    stCoRoutine_t* const own = co_self();
    ASSERT_NE(own, nullptr);
    EXPECT_EQ(own->cIsMain, 1);
    co_init_curr_thread_env();
    co_reset(own);
    stCoRoutine_t* seen = nullptr;
    const started inside([&] { seen = GetCurrThreadCo(); });
    EXPECT_EQ(seen, inside.get());
    EXPECT_EQ(co_self(), own);
    EXPECT_EQ(co_get_epoll_ct(), loop);
  });
}

TEST_F(routines, resuming_an_ended_one_does_nothing_and_a_null_routine_ends_at_once) {
  int runs = 0;
  const started once([&] { ++runs; });
  once.resume();
  EXPECT_EQ(runs, 1);

  stCoRoutine_t* empty = nullptr;
  ASSERT_EQ(co_create(&empty, nullptr, nullptr, nullptr), 0);
  co_resume(empty);
  EXPECT_EQ(empty->cEnd, 1);
  co_free(empty);
}

TEST_F(routines, resumes_nest_to_any_depth) {
  std::deque<routine> chain;
  std::size_t returned = 0;
  for (std::size_t next = 1; next <= 300; ++next) {
    chain.emplace_back([&, next] {
      if (next < chain.size()) chain[next].resume();
      EXPECT_EQ(++returned + next, 301U);
    });
  }
  chain[0].resume();
  EXPECT_EQ(returned, 300U);
}

TEST_F(routines, reset_and_release_run_no_destructor_and_reset_keeps_the_rest) {
  pthread_key_t key{};
  ASSERT_EQ(pthread_key_create(&key, [](void*) { ADD_FAILURE(); }), 0);
  on_new_thread([&] {
    struct never_destroyed {
      ~never_destroyed() { ADD_FAILURE(); }
    };
    int starts = 0;
    const started again([&] {
      const never_destroyed local;
      EXPECT_EQ(co_is_enable_sys_hook(), starts > 0);
      EXPECT_EQ(co_getspecific(key), starts++ > 0 ? &key : nullptr);
      co_enable_hook_sys();
      EXPECT_EQ(co_setspecific(key, &key), 0);
      co_yield_ct();
    });
    co_reset(again.get());
    EXPECT_EQ(again.get()->cStart, 0);
    again.resume();
    EXPECT_EQ(starts, 2);
  });
  pthread_key_delete(key);
}

TEST_F(routines, an_ended_one_can_be_reset_to_run_another_routine) {
  int runs = 0;
  const started reused([] {});
  reused.get()->arg = &runs;
  reused.get()->pfn = [](void* count) -> void* { return &++*static_cast<int*>(count); };
  for (int round = 0; round < 2; ++round) {
    co_reset(reused.get());
    EXPECT_FALSE(reused.ended());
    reused.resume();
  }
  EXPECT_EQ(runs, 2);
}

TEST_F(routines, the_whole_stack_is_usable) {
  constexpr std::size_t for_frames = 4 << 10;
  for (const auto& [asked, given] :
       {std::pair{-1, 128U << 10}, {0, 128U << 10}, {60'000, 60U << 10}, {1 << 30, 8U << 20}}) {
    const started deep([size = given] { use_stack(size - for_frames); }, with_stack_size(asked));
    EXPECT_TRUE(deep.ended());
  }
}

TEST_F(routines, an_overflow_is_reported) {
  EXPECT_DEATH(started([] { use_stack(1 << 20); }), "overflowed its 128 KiB stack");
  EXPECT_DEATH(started([] { use_stack(10 << 20); }, with_stack_size(1 << 30)),
               "overflowed its 8192 KiB stack");
}

TEST_F(routines, a_lack_of_memory_is_reported_by_co_create) {
  if (sanitized) GTEST_SKIP() << "a sanitizer needs all the address space";
  run_apart([] {
    const started earlier(co_yield_ct);
    limit_address_space(1 << 20);
    const stCoRoutineAttr_t large = with_stack_size(8 << 20);
    stCoRoutine_t* made = earlier.get();
    EXPECT_NE(co_create(&made, &large, nullptr, nullptr), 0);
    EXPECT_EQ(made, nullptr);
    EXPECT_EQ(co_alloc_sharestack(4, 8 << 20), nullptr);
    earlier.resume();
    EXPECT_TRUE(earlier.ended());
  });
}

TEST_F(routines, misuse_stops_the_program_with_its_cause) {
  const started idle(co_yield_ct);
  EXPECT_DEATH(co_yield_ct(), "outside a coroutine");
  EXPECT_DEATH(co_resume(nullptr), "null coroutine");
  EXPECT_DEATH(co_resume(co_self()), "thread's own handle");
  EXPECT_DEATH(started([] { co_resume(co_self()); }), "already running");
  EXPECT_DEATH(started([] { co_release(co_self()); }), "while it was running");
  EXPECT_DEATH(on_new_thread([&] { idle.resume(); }), "another thread created");
  EXPECT_DEATH(started([] { twill::coroutine{[] { co_yield_ct(); }}.resume(); }), "inside one of twill's");
}

TEST_F(routines, each_keeps_its_own_errno_rounding_mode_and_exception) {
  const auto keep = [](int error, int mode) {
    try {
      throw std::runtime_error(std::to_string(error));
    } catch (const std::exception&) {
      std::fesetround(mode);
      errno = error;
      co_yield_ct();
      EXPECT_EQ(errno, error);
      EXPECT_EQ(std::fegetround(), mode);
      try {
        throw;
      } catch (const std::exception& again) {
        EXPECT_EQ(again.what(), std::to_string(error));
      }
    }
  };
  const routine up([&] { keep(EPIPE, FE_UPWARD); });
  const routine down([&] { keep(EBADF, FE_DOWNWARD); });
  for (const routine* next : {&up, &down, &up, &down}) {
    errno = EDOM;
    next->resume();
    EXPECT_EQ(errno, EDOM);
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
    EXPECT_EQ(std::current_exception(), nullptr);
  }
  EXPECT_TRUE(up.ended() && down.ended());
}

TEST_F(routines, shared_stacks_are_handed_out_in_rotation) {
  stCoRoutineAttr_t attributes;
  attributes.share_stack = co_alloc_sharestack(2, 64 << 10);
  std::vector<void*> frames;
  for (int made = 0; made < 4; ++made) {
    const started each([&] { frames.push_back(__builtin_frame_address(0)); }, attributes);
    EXPECT_EQ(each.get()->cIsShareStack, 1);
  }
  EXPECT_NE(frames[0], frames[1]);
  EXPECT_EQ(frames[0], frames[2]);
  EXPECT_EQ(frames[1], frames[3]);
  EXPECT_EQ(co_alloc_sharestack(0, 4096), nullptr);
  EXPECT_EQ(co_alloc_sharestack(1, -1), nullptr);
  EXPECT_EQ(errno, EINVAL);
}

TEST_F(routines, those_on_one_stack_keep_their_frames_whether_or_not_they_are_of_one_size) {
  const stCoRoutineAttr_t shared = on_new_shared_stack();
  std::deque<started> all;
  for (const std::size_t padding : {16U, 16U, 32U, 32U, 32U, 5000U, 16U}) {
    const auto mark = static_cast<char>('a' + all.size());
    const auto pad_and_keep = [=] {
      *static_cast<volatile char*>(__builtin_alloca(padding)) = mark;
      keep_locals(mark, 3);
    };
    all.emplace_back(pad_and_keep, shared);
  }
  for (int round = 0; round < 3; ++round) {
    for (const started& each : all) each.resume();
  }
  for (const started& each : all) EXPECT_TRUE(each.ended());
}

TEST_F(routines, frames_come_back_after_the_occupant_of_their_stack_is_released_or_reset) {
  const stCoRoutineAttr_t shared = on_new_shared_stack();
  const started survivor([] { keep_locals('s', 3); }, shared);
  started([] { keep_locals('a', 1); }, shared).release();
  survivor.resume();
  const started occupant([] { keep_locals('b', 1); }, shared);
  co_reset(occupant.get());
  survivor.resume();
  const started nested([&] { survivor.resume(); }, shared);
  EXPECT_TRUE(survivor.ended() && nested.ended());
}

struct tally {
  int count;
  alignas(64) std::array<char, 100> padding;
};
CO_ROUTINE_SPECIFIC(tally, first_tally)
CO_ROUTINE_SPECIFIC(tally, second_tally);

TEST_F(routines, each_coroutine_and_thread_has_its_own_specific_objects) {
  const auto count_to = [](int total) {
    for (int step = 0; step < total; ++step) {
      EXPECT_EQ(first_tally->count++, step);
      if (co_self() != nullptr && co_self()->cIsMain == 0) co_yield_ct();
    }
    EXPECT_EQ(second_tally->count, 0);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(&first_tally->padding) % 64, 0U);
  };
  for (int threads = 0; threads < 2; ++threads) {
    on_new_thread([&] {
      count_to(5);
      const started one([&] { count_to(2); });
      const started other([&] { count_to(2); });
      for (const routine* next : {&one, &other, &one, &other}) next->resume();
      EXPECT_EQ(first_tally->count, 5);
    });
  }
}

TEST_F(routines, specific_values_outside_a_coroutine_are_the_threads) {
  pthread_key_t key{};
  ASSERT_EQ(pthread_key_create(&key, nullptr), 0);
  EXPECT_EQ(co_setspecific(key, &key), 0);
  const started inside([&] {
    EXPECT_EQ(co_getspecific(key), nullptr);
    EXPECT_EQ(co_setspecific(key, "own"), 0);
    EXPECT_EQ(co_setspecific(~pthread_key_t{}, "own"), EINVAL);
  });
  EXPECT_EQ(pthread_getspecific(key), &key);
  EXPECT_EQ(co_getspecific(key), &key);
  pthread_key_delete(key);
}

TEST_F(routines, listed_variables_are_private_while_hooks_are_on) {
  run_apart([] {
    setenv("LISTED", "process", 1);
    std::array<const char*, 5> names{nullptr, "", "LISTED", "ALSO", "LISTED"};
    co_set_env_list(names.data(), names.size());
    names[0] = "LATE";
    co_set_env_list(names.data(), 1);
    const auto use = [](const char* value) {
      EXPECT_STREQ(getenv("LISTED"), "process");
      co_enable_hook_sys();
      EXPECT_EQ(getenv("LISTED"), nullptr);
      EXPECT_EQ(setenv("LISTED", value, 0), 0);
      EXPECT_EQ(setenv("LISTED", "ignored", 0), 0);
      EXPECT_EQ(setenv("LATE", value, 1), 0);
      co_yield_ct();
      EXPECT_STREQ(getenv("LISTED"), value);
      EXPECT_EQ(getenv("ALSO"), nullptr);
      EXPECT_EQ(unsetenv("LISTED"), 0);
      EXPECT_EQ(getenv("LISTED"), nullptr);
    };
    const started one([&] { use("one"); });
    const started two([&] { use("two"); });
    one.resume();
    two.resume();
    EXPECT_STREQ(getenv("LISTED"), "process");
    EXPECT_STREQ(getenv("LATE"), "two");
    EXPECT_EQ(setenv("A=B", "c", 1), -1);
  });
}

TEST_F(routines, what_the_library_allocates_goes_with_its_coroutine_or_thread) {
  run_apart([] {
    const char* name = "LISTED";
    co_set_env_list(&name, 1);
    const auto come_and_go = [] {
      on_new_thread([] {
        first_tally->count = 1;
        const started user([] {
          co_enable_hook_sys();
          setenv("LISTED", "a value that is too long to be kept in place", 1);
          co_setspecific(3, "value");
          first_tally->count = 1;
          sleep_ms(-1);
        });
        run_one_turn();
      });
    };
    come_and_go();
    const auto in_use = [] {
      const int lowest_free = dup(0);
      close(lowest_free);
      return std::pair{sanitized ? 0 : mallinfo2().uordblks, lowest_free};
    };
    const auto before = in_use();
    for (int round = 0; round < 10; ++round) come_and_go();
    EXPECT_EQ(in_use(), before);
  });
}

TEST_F(routines, raw_contexts_switch_between_stacks_of_the_programs) {
  if (sanitized) GTEST_SKIP() << "raw contexts are not announced";
  static coctx_t outside;
  static coctx_t inside;
  std::vector<char> stack(64 << 10);
  coctx_init(&inside);
  inside.ss_sp = stack.data();
  inside.ss_size = stack.size();
  int total = 0;
  const int step = 7;
  const coctx_pfn_t add = [](void* sum, void* addend) -> void* {
    for (;; coctx_swap(&inside, &outside)) *static_cast<int*>(sum) += *static_cast<int*>(addend);
  };
  coctx_make(&inside, add, &total, &step);
  for (int round = 0; round < 3; ++round) coctx_swap(&outside, &inside);
  EXPECT_EQ(total, 21);
}

TEST(closures, copy_their_arguments_and_reach_others_through_a_reference) {
  int a = 1, b = 2, c = 3, d = 4, e = 5, repeat = 0;
  std::string text = "copy";
  co_ref(all, a, b, c, d, e, repeat);
  co_func(add, all, text, a) { all.repeat += all.a + all.e + a + static_cast<int>(text.size()); }
  co_func_end;
  co_func(nothing) {}
  co_func_end;
  add closure(all, text, 100);
  text.clear();
  a = 10;
  closure.a += 100;
  static_cast<stCoClosure_t&>(closure).exec();
  nothing().exec();
  EXPECT_EQ(repeat, 219);
}

}  // namespace
}  // namespace twill::test
