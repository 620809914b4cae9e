#include "fault_driver.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "failure.hpp"
#include "injector.hpp"

namespace soak {
namespace {

using namespace std::chrono_literals;

constexpr fault failing_calls[] = {fault::allocation, fault::mapping, fault::thread};

const rlimit usual_descriptor_limit = [] {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit;
}();

// The standard streams fill this limit. With a lower one, `poll` would refuse even a short list.
void forbid_descriptors() {
  const rlimit limit{3, usual_descriptor_limit.rlim_max};
  require(setrlimit(RLIMIT_NOFILE, &limit) == 0, "the descriptor limit can be lowered");
  count_strike(fault::descriptor);
}

// Without SA_RESTART it interrupts system calls, and without SA_ONSTACK it runs on the fibers' stacks.
void handle_storm_signal() {
  struct sigaction action{};
  action.sa_handler = [](int) { count_strike(fault::signal); };
  sigaction(SIGUSR1, &action, nullptr);
}

}  // namespace

fault_driver::fault_driver(dice choices)
    : choices_(choices), threads_(opendir("/proc/self/task"), &closedir) {
  require(threads_ != nullptr, "/proc lists the threads");
  handle_storm_signal();
  thread_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested() && !is_disarmed()) {
      burst();
      std::this_thread::sleep_for(1us * choices_.below(4000));
    }
  });
}

void fault_driver::lift_descriptor_limit() noexcept { setrlimit(RLIMIT_NOFILE, &usual_descriptor_limit); }

void fault_driver::burst() {
  for (const fault kind : failing_calls) {
    if (is_planned(kind)) set_odds(kind, choices_.pick({0U, 1U, 2U, 8U, 32U}));
  }
  if (is_planned(fault::descriptor) && choices_.one_in(2)) forbid_descriptors();
  const auto time = 1us * choices_.below(3000);
  is_planned(fault::signal) ? storm_for(time) : std::this_thread::sleep_for(time);
  lift_descriptor_limit();
  for (const fault kind : failing_calls) set_odds(kind, 0);
}

void fault_driver::storm_for(std::chrono::microseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  do {
    rewinddir(threads_.get());
    while (const dirent* const entry = readdir(threads_.get())) {
      const auto thread = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
      if (thread != 0 && thread != gettid()) tgkill(getpid(), thread, SIGUSR1);
    }
    std::this_thread::sleep_for(20us);
  } while (std::chrono::steady_clock::now() < end);
}

}  // namespace soak
