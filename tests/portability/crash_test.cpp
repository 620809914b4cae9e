// A backtrace from the registers that a signal saved. inspect/tools_test.py checks far more, but natively
// only.
#include <csignal>

#include <twill/inspect.hpp>

#include "scheduler/support.hpp"

namespace twill::test {
namespace {

using crashes = in_fresh_process;

// On AArch64 its return address is only in a register. No SIGSEGV, since qemu takes the one that the report
// sends again for a fault of its own.
[[gnu::noinline]] void faulting_leaf() {
#if defined(__aarch64__)
  asm volatile("udf #0");
#else
  raise(SIGILL);
#endif
}

[[gnu::noinline]] void caller_of_the_leaf() {
  faulting_leaf();
  asm volatile("");
}

void crash_in_a_fiber() {
  const crash_report report;
  runtime({.workers = 1}).spawn({.name = "culprit"}, caller_of_the_leaf).join();
}

TEST_F(crashes, the_report_has_as_much_as_is_known_of_the_registers) {
#if defined(TWILL_CPU_PORTABLE)
  const char* const expected = "\"culprit\" on thread [^\n]*\n\nFiles in memory";
#else
  const char* const expected = "\"culprit\".*(rip|pc) 0x.*faulting_leaf.*caller_of_the_leaf.*Files in memory";
#endif
  EXPECT_EXIT(crash_in_a_fiber(), testing::KilledBySignal(SIGILL), expected);
}

}  // namespace
}  // namespace twill::test
