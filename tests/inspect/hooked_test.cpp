// Inspection in a program that links twill::hooks.
#include <mutex>
#include <shared_mutex>
#include <sstream>

#include <twill/detail/base/sanitizers.hpp>
#include <twill/inspect.hpp>

#include "support/runtimes.hpp"

namespace twill::test {
namespace {

TWILL_WORKER_SUITE(hooked_locks);

// The holder joins a fiber that wants its lock, so that cancelling the holder ends the deadlock.
template <class Lock>
void expect_cycle_through(const char* wait) {
  Lock lock;
  fiber<void> locker;
  auto holder = spawn({.name = "holder"}, [&] {
    const std::lock_guard guard(lock);
    locker = spawn({.name = "locker"}, [&] { const std::lock_guard wanted(lock); });
    locker.join();
  });
  std::vector<deadlock_report> found;
  yield_until([&] { return !(found = find_deadlocks()).empty(); });
  holder.cancel();
  EXPECT_THROW(holder.join(), fiber_cancelled);
  locker.join();

  ASSERT_EQ(found[0].cycle.size(), 2U);
  const std::string text = (std::ostringstream() << found[0]).str();
  EXPECT_TRUE(mentions(text, std::string(" in ") + wait + " 0x"));
  // A cycle starts at its lowest id, and each worker has a range of ids, so either may come first.
  for (const fiber_info& member : found[0].cycle)
    EXPECT_EQ(member.waits_for, member.name == "locker" ? wait : "join") << member.name;
  EXPECT_TRUE(mentions(text, "\"locker\""));
  EXPECT_TRUE(mentions(text, "hooked_test.cpp:"));
}

TEST_P(hooked_locks, are_part_of_deadlocks) {
  if (TWILL_TSAN != 0) GTEST_SKIP() << "ThreadSanitizer keeps the pthread locks to itself";
  runtime({.workers = GetParam(), .on_deadlock = [](const deadlock_report&) {}}).run([] {
    expect_cycle_through<std::mutex>("pthread mutex");
    expect_cycle_through<std::shared_mutex>("pthread rwlock");
  });
}

}  // namespace
}  // namespace twill::test
