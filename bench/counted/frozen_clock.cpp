// Stops the clock for scripts/count-instructions. The scheduler paces its maintenance by the clock, so under
// callgrind the counts would otherwise depend on the machine and its load.

#include <ctime>

// So far ahead that the kernel never reaches a deadline, and the monitor never ticks.
extern "C" int clock_gettime(clockid_t, timespec* now) noexcept {
  *now = {.tv_sec = 4'000'000'000, .tv_nsec = 0};
  return 0;
}
