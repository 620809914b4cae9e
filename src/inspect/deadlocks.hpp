#pragma once

#include <vector>

#include "inspect/survey.hpp"

namespace twill::detail {

struct stuck_waiter : found_fiber {
  wait_reason reason;
};

/// Each waits for the next. The oldest fiber is first, or a thread if there is no fiber.
using wait_cycle = std::vector<stuck_waiter>;

/// The deadlocks of the whole process. It pauses a runtime only if one of its fibers waits for a lock, or
/// seems to be in a cycle.
class deadlock_search {
 public:
  deadlock_search();

  /// Their runtimes are not freed while the search lives.
  const std::vector<wait_cycle>& cycles() const noexcept { return cycles_; }

 private:
  census waiters_;
  std::vector<wait_cycle> cycles_;
};

/// With names and backtraces. Leaves out a cycle that a cancellation has broken since.
std::vector<deadlock_report> reports_of(const std::vector<wait_cycle>& cycles);

}  // namespace twill::detail
