// What an optimiser, a signal or a change of thread could break in a switch.
#include <gtest/gtest.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unwind.h>

#include <cerrno>
#include <cfenv>
#include <csignal>
#include <cstring>
#include <span>
#include <string>
#include <thread>
#include <utility>

#include <twill/coroutine.hpp>

#if defined(__clang__)
#define OPAQUE [[gnu::noinline]]
#else
#define OPAQUE [[gnu::noipa]]
#endif

namespace {

using namespace twill::detail;
using twill::coroutine;
using twill::yielder;

template <class T>
[[gnu::always_inline]] inline T unknown(T value) {
  const volatile T hidden = value;
  return hidden;
}

// Runs `work(seed, pause)` on both sides of a switch, with different seeds, each pausing to the other.
// Two rounds, since only a coroutine that has started is switched to inline.
template <class Work>
void on_both_sides(Work work) {
  int inner_successes = 0;
  coroutine other([&](yielder& yield) {
    for (;;) inner_successes += work(1000, [&]() __attribute__((always_inline)) { yield(); }) ? 1 : 0;
  });
  other.resume();
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(work(7, [&]() __attribute__((always_inline)) { other.resume(); }));
  }
  EXPECT_EQ(inner_successes, 2);
}

// More live values than there are registers.
template <class T, int Count = 34, class Pause>
[[gnu::always_inline]] inline bool values_survive(int seed, Pause pause) {
  if constexpr (Count == 0) {
    pause();
    return true;
  } else {
    const T value = unknown(static_cast<T>(seed) + Count);
    return values_survive<T, Count - 1>(seed, pause) && value == static_cast<T>(seed) + Count;
  }
}

TEST(switching, integers_and_floating_point_values_survive_an_inlined_switch) {
  on_both_sides([](int seed, auto pause) { return values_survive<long>(seed, pause); });
  on_both_sides([](int seed, auto pause) { return values_survive<double>(seed, pause); });
  on_both_sides([](int seed, auto pause) { return values_survive<long double, 8>(seed, pause); });
}

template <class Pause>
OPAQUE void call(Pause& pause) {
  pause();
}

TEST(switching, callee_saved_registers_survive_a_call_that_switches) {
  on_both_sides([](int seed, auto pause) { return values_survive<long>(seed, [&] { call(pause); }); });
  on_both_sides([](int seed, auto pause) { return values_survive<double>(seed, [&] { call(pause); }); });
}

OPAQUE void escape(void*) { asm volatile("" ::: "memory"); }

// Such a frame needs a base pointer as well as a frame pointer.
template <class Pause>
OPAQUE bool realigned_frame_survives(int seed, Pause pause) {
  alignas(128) int aligned[4] = {seed};
  auto* dynamic = static_cast<int*>(__builtin_alloca(unknown(sizeof(int) * 8)));
  *dynamic = seed + 1;
  escape(aligned);
  escape(dynamic);
  return values_survive<long>(seed, pause) && aligned[0] == seed && *dynamic == seed + 1;
}

TEST(switching, a_frame_with_alloca_and_an_over_aligned_local_survives) {
  on_both_sides([](int seed, auto pause) { return realigned_frame_survives(seed, pause); });
}

#if defined(__x86_64__)

using wide = long __attribute__((vector_size(64)));

template <class Pause>
[[gnu::target("avx512f")]] OPAQUE bool wide_registers_survive(int seed, Pause pause) {
  wide first = wide{} + seed;
  wide second = first + 1;
  auto mask = static_cast<unsigned short>(seed);
  asm volatile("" : "+v"(first), "+v"(second), "+k"(mask));
  pause();
  asm volatile("" : "+v"(first), "+v"(second), "+k"(mask));
  return first[7] == seed && second[7] == seed + 1 && mask == seed;
}

TEST(switching, avx512_registers_survive_in_a_function_that_alone_targets_them) {
  if (__builtin_cpu_supports("avx512f") == 0) GTEST_SKIP() << "this processor has no AVX-512";
  on_both_sides([](int seed, auto pause) { return wide_registers_survive(seed, pause); });
}

#elif defined(__aarch64__) && !defined(__clang__)

#pragma GCC push_options
#pragma GCC target("+sve")

template <class Pause>
OPAQUE bool scalable_registers_survive(long seed, Pause pause) {
  __SVInt64_t vector;
  __SVBool_t predicate;
  asm volatile("dup %0.d, %2\n\twhilelo %1.b, xzr, %3"
               : "=w"(vector), "=Upa"(predicate)
               : "r"(seed), "r"(seed % 16));
  pause();
  long last = 0;
  long active = 0;
  asm volatile("pfalse p0.b\n\tlastb %0, p0, %2.d\n\tcntp %1, %3, %3.b"
               : "=&r"(last), "=&r"(active)
               : "w"(vector), "Upa"(predicate)
               : "p0");
  return last == seed && active == seed % 16;
}

#pragma GCC pop_options

TEST(switching, sve_registers_survive_in_a_function_that_alone_targets_them) {
  if ((getauxval(AT_HWCAP) & HWCAP_SVE) == 0) GTEST_SKIP() << "this processor has no SVE";
  on_both_sides([](int seed, auto pause) { return scalable_registers_survive(seed, pause); });
}

#endif

#if defined(__ARM_FEATURE_BTI_DEFAULT)

// The loader does this only if every object that was linked has landing pads, and libc's start files may not.
void enforce_landing_pads() {
  dl_iterate_phdr(
      [](dl_phdr_info* program, std::size_t, void*) {
        for (const ElfW(Phdr) & segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
          const std::uintptr_t begin = program->dlpi_addr + segment.p_vaddr;
          const std::uintptr_t skew = begin % getauxval(AT_PAGESZ);
          mprotect(reinterpret_cast<void*>(begin - skew), segment.p_memsz + skew,
                   PROT_READ | PROT_EXEC | PROT_BTI);
        }
        return 1;
      },
      nullptr);
}

TEST(switching, every_branch_lands_on_a_landing_pad) {
  if ((getauxval(AT_HWCAP2) & HWCAP2_BTI) == 0) GTEST_SKIP() << "this processor has no BTI";
  const auto switch_and_then_miss_one = [] {
    for (const bool enforced : {false, true}) {  // Lazy binding has no landing pad, so it comes first.
      if (enforced) enforce_landing_pads();
      on_both_sides([](int seed, auto pause) { return values_survive<long>(seed, pause); });
      std::fputs(enforced ? "enforced\n" : "bound\n", stderr);
    }
    asm volatile("adr x9, 1f\n\tbr x9\n1:\tnop" ::: "x9");
  };
  EXPECT_EXIT(switch_and_then_miss_one(), testing::KilledBySignal(SIGILL), "enforced");
}

#endif

// A function that calls nothing keeps its locals below the stack pointer.
OPAQUE bool red_zone_survives(context& other, long seed) {
  volatile long locals[14];
  for (long i = 0; i < 14; ++i) locals[i] = seed + i;
  switch_context(other, other);
  bool intact = true;
  for (long i = 0; i < 14; ++i) intact = intact && locals[i] == seed + i;
  return intact;
}

struct contexts : testing::Test {
  ~contexts() override {
    release_stack(memory);
    release_stack(spare);
  }

  static contexts& entered(void* self) {
    context_entered();
    return *static_cast<contexts*>(self);
  }

  stack* memory = acquire_stack(checked_stack_size(256 << 10, "size"));
  stack* spare = acquire_stack(memory->size());
  context other{};
  long result = 0;
};

TEST_F(contexts, a_leaf_functions_red_zone_survives) {
  const context_entry entry = [](void* argument) {
    contexts& self = entered(argument);
    self.result = red_zone_survives(self.other, 1000) ? 1 : 0;
    leave_context(self.other);
  };
  start_context(other, *memory, entry, this);
  EXPECT_TRUE(red_zone_survives(other, 7));
  EXPECT_EQ(result, 1);
}

void count_and_restart(void* argument) {
  contexts& self = contexts::entered(argument);
  alignas(16) char local[16];
  EXPECT_EQ(unknown(reinterpret_cast<std::uintptr_t>(local)) % 16, 0U);
  if (++self.result % 200 == 0) leave_context(self.other);
  std::swap(self.memory, self.spare);
  leave_and_start_context(*self.memory, count_and_restart, argument);
}

TEST_F(contexts, a_stack_can_be_restarted_without_end_and_is_aligned_each_time) {
  const int starts = TWILL_ASAN != 0 ? 5 : 500;  // Enough to overflow ThreadSanitizer's record of calls.
  for (int i = 0; i < starts; ++i) start_context(other, *memory, count_and_restart, this);
  EXPECT_EQ(result, starts * 200);
}

// The number of frames above the caller, or -1 if unwinding fails or runs away.
OPAQUE int backtrace_depth() {
  int depth = 0;
  const auto count = [](_Unwind_Context*, void* total) {
    return ++*static_cast<int*>(total) < 100 ? _URC_NO_REASON : _URC_NORMAL_STOP;
  };
  return _Unwind_Backtrace(count, &depth) == _URC_END_OF_STACK ? depth : -1;
}

TEST(switching, a_backtrace_ends_at_the_start_of_the_coroutine) {
  int depths[2] = {};
  coroutine traced([&](yielder& yield) {
    depths[0] = backtrace_depth();
    yield();
    depths[1] = backtrace_depth();
  });
  while (traced.resume()) {
  }
  EXPECT_GE(depths[0], 3);
  EXPECT_LE(depths[0], 7);
  EXPECT_EQ(depths[1], depths[0]);
}

std::atomic<int> signals_handled;

// Runs on whatever stack was interrupted, and overwrites what lies below its pointer.
void scribble(int) {
  volatile char junk[1024];
  for (volatile char& each : junk) each = 0x5a;
  ++signals_handled;
}

void switch_with_live_values() {
  on_both_sides([](int seed, auto pause) { return values_survive<long>(seed, pause); });
}

TEST(switching, data_survives_a_dense_stream_of_signals) {
  signals_handled = 0;
  std::signal(SIGALRM, scribble);
  const itimerval often{{0, 100}, {0, 100}};
  const itimerval never{};
  setitimer(ITIMER_REAL, &often, nullptr);
  while (signals_handled < 1000 && !HasFailure()) switch_with_live_values();
  setitimer(ITIMER_REAL, &never, nullptr);
  std::signal(SIGALRM, SIG_IGN);
}

#if defined(TWILL_CPU_X86_64) && !TWILL_ASAN && !TWILL_TSAN

std::atomic<bool> stepping;
std::atomic<int> broken_backtraces;

// With the trap flag set, the processor raises SIGTRAP after every instruction.
void on_step(int signal, siginfo_t*, void* interrupted) {
  constexpr greg_t trap_flag = 0x100;
  greg_t& flags = static_cast<ucontext_t*>(interrupted)->uc_mcontext.gregs[REG_EFL];
  flags = stepping ? flags | trap_flag : flags & ~trap_flag;
  scribble(signal);
  if (backtrace_depth() < 0) ++broken_backtraces;
}

TEST(switching, a_signal_and_a_backtrace_are_safe_at_every_instruction) {
  bool intact[2] = {};
  coroutine stepped([&](yielder& yield) {
    yield();
    intact[0] = values_survive<long>(1000, [&] { yield(); });
  });
  backtrace_depth();  // The unwinder sets itself up on first use.
  signals_handled = 0;
  struct sigaction step{};
  step.sa_sigaction = on_step;
  step.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &step, nullptr);
  stepping = true;
  raise(SIGTRAP);
  stepped.resume();
  intact[1] = values_survive<long>(7, [&] { stepped.resume(); });
  stepped.resume();
  stepping = false;
  std::signal(SIGTRAP, SIG_DFL);
  EXPECT_GT(signals_handled, 100);
  EXPECT_EQ(broken_backtraces, 0);
  EXPECT_TRUE(intact[0] && intact[1] && stepped.done());
}

#endif

// Which way each type rounds: on x86-64 they have a unit each.
OPAQUE std::pair<bool, bool> rounds_up() {
  return {unknown(1.0) + unknown(1e-30) > 1.0, unknown(1.0L) + unknown(1e-40L) > 1.0L};
}

TEST(floating_point, a_coroutine_with_its_own_state_keeps_its_rounding_mode_to_itself) {
  coroutine upward({.own_fp_state = true}, [](yielder& yield) {
    std::fesetround(FE_UPWARD);
    yield();
    EXPECT_EQ(rounds_up(), std::pair(true, true));
    yield();
  });
  while (upward.resume()) EXPECT_EQ(rounds_up(), std::pair(false, false));
  EXPECT_EQ(rounds_up(), std::pair(false, false));
}

TEST(floating_point, by_default_a_coroutine_shares_its_resumers_rounding_mode) {
  coroutine([] { std::fesetround(FE_UPWARD); }).resume();
  EXPECT_EQ(rounds_up(), std::pair(true, true));
  EXPECT_FALSE(fp_state::current().same_control(fp_state::initial()));
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(fp_state::current().same_control(fp_state::initial()));  // The inexact flag is no control.
}

struct counted_error {
  explicit counted_error(int number) : id(number) { ++alive; }
  counted_error(const counted_error& other) : id(other.id) { ++alive; }
  ~counted_error() { --alive; }

  int id;
  static inline int alive = 0;
};

int id_being_handled() {
  try {
    throw;
  } catch (const counted_error& error) {
    return error.id;
  }
}

coroutine yield_in_handler(int id) {
  return coroutine([id](yielder& yield) {
    yield();
    EXPECT_FALSE(std::current_exception());
    try {
      throw counted_error{id};
    } catch (const counted_error&) {
      yield();
      EXPECT_EQ(id_being_handled(), id);
    }
    yield();
    EXPECT_FALSE(std::current_exception());
  });
}

TEST(exceptions, handlers_left_out_of_order_each_keep_and_free_their_own) {
  coroutine handlers[] = {yield_in_handler(1), yield_in_handler(2), yield_in_handler(3)};
  for (coroutine& each : handlers) each.resume();
  try {
    throw counted_error{0};
  } catch (const counted_error&) {
    for (coroutine& each : handlers) each.resume();
    EXPECT_EQ(id_being_handled(), 0);
  }
  for (int left = 3; coroutine & each : handlers) {
    EXPECT_EQ(counted_error::alive, left--);
    each.resume();
    EXPECT_FALSE(std::current_exception());
  }
  for (coroutine& each : handlers) EXPECT_FALSE(each.resume());
  EXPECT_EQ(counted_error::alive, 0);
}

TEST(exceptions, one_that_is_unwinding_a_coroutine_is_not_counted_outside_it) {
  struct yields_when_destroyed {
    ~yields_when_destroyed() {
      twill::this_coroutine::yield();
      EXPECT_EQ(std::uncaught_exceptions(), 1);
    }
  };
  coroutine failing([] {
    const yields_when_destroyed local;
    throw counted_error{1};
  });
  EXPECT_TRUE(failing.resume());
  EXPECT_EQ(std::uncaught_exceptions(), 0);
  EXPECT_THROW(failing.resume(), counted_error);
}

// The first thread outlives the second, so that they cannot share addresses.
void resume_here_then_on_another_thread(coroutine traveller) {
  EXPECT_TRUE(traveller.resume());
  std::thread{[&] {
    while (traveller.resume()) {
    }
  }}.join();
}

TEST(changing_thread, twills_thread_state_is_the_new_threads) {
  resume_here_then_on_another_thread(coroutine([](yielder& yield) {
    const thread_state* before = &this_thread();
    const coroutine_state* self = this_thread().coroutine;
    yield();
    EXPECT_NE(&this_thread(), before);
    EXPECT_EQ(this_thread().coroutine, self);
  }));
}

TEST(changing_thread, the_signal_mask_stays_with_the_thread) {
  const auto change = [](int how) {
    sigset_t only, before;
    sigemptyset(&only);
    sigaddset(&only, SIGUSR2);
    pthread_sigmask(how, &only, &before);
    return sigismember(&before, SIGUSR2) == 1;
  };
  coroutine inner([&](yielder& yield) {
    EXPECT_FALSE(change(SIG_BLOCK));
    yield();
    EXPECT_FALSE(change(SIG_BLOCK));
  });
  for (int round = 0; round < 2; ++round) {
    inner.resume();
    EXPECT_TRUE(change(SIG_UNBLOCK));
  }
}

TEST(changing_thread, errno_is_the_new_threads_in_the_standard_library_too) {
  resume_here_then_on_another_thread(coroutine([](yielder& yield) {
    errno = 0;
    EXPECT_EQ(std::stol("1"), 1);
    yield();
    EXPECT_EQ(close(-1), -1);
    EXPECT_EQ(errno, EBADF);
    EXPECT_THROW(std::stol("99999999999999999999999"), std::out_of_range);
  }));
}

TEST(changing_thread, the_exception_being_handled_comes_along) {
  coroutine traveller = yield_in_handler(5);
  traveller.resume();
  resume_here_then_on_another_thread(std::move(traveller));
  EXPECT_FALSE(std::current_exception());
  EXPECT_EQ(counted_error::alive, 0);
}

}  // namespace
