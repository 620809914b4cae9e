#pragma once

#include <iosfwd>
#include <memory>
#include <vector>

#include <twill/fiber_info.hpp>

namespace twill {

/// Every live fiber and task of the process, without backtraces. Any thread or fiber may call this and the
/// next two, while fibers start, move and end. Each fiber is as it was at one instant, but not all at the
/// same: a runtime is held for a thousand fibers at a time.
std::vector<fiber_info> snapshot();

/// Prints the same, with spawn sites and backtraces by function, file and line. Fibers that were spawned at
/// one place and stand at one place are grouped. A fiber that is computing gets a signal for its backtrace.
void dump(std::ostream& out);

/// The cycles of untimed lock and join waits in the process, even while other fibers run.
std::vector<deadlock_report> find_deadlocks();

/// While it lives, `signal` makes a thread of twill's write a dump to the descriptor `fd`. The program goes
/// on.
class dump_on_signal {
 public:
  /// Throws `std::invalid_argument` for a signal that cannot be caught or a descriptor that is not open for
  /// writing, and `std::system_error` if the system refuses a thread.
  explicit dump_on_signal(int signal, int fd = 2);
  dump_on_signal(const dump_on_signal&) = delete;
  dump_on_signal& operator=(const dump_on_signal&) = delete;
  ~dump_on_signal();

 private:
  struct state;
  std::unique_ptr<state> state_;
};

/// While it lives, SIGSEGV, SIGBUS, SIGFPE, SIGILL and SIGABRT write a report to the descriptor `fd`: the
/// signal, the time, the registers, the backtrace, the program's files in memory and a dump. The signal then
/// goes to whatever would have got it, so the exit status and the core file are as they would have been.
class crash_report {
 public:
  /// Throws `std::logic_error` if another is alive, and otherwise as `dump_on_signal` does.
  explicit crash_report(int fd = 2);
  crash_report(const crash_report&) = delete;
  crash_report& operator=(const crash_report&) = delete;
  ~crash_report();

 private:
  struct state;
  std::unique_ptr<state> state_;
};

}  // namespace twill
