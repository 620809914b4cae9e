#include <atomic>
#include <thread>

#include "setup.hpp"

namespace {

using namespace std::chrono_literals;

constexpr std::ptrdiff_t busy_fibers = 10'000;

void compute_for(bench::clock::duration length) {
  const auto end = bench::clock::now() + length;
  while (bench::clock::now() < end) {
  }
}

// A plain thread wakes a fiber of priority `argument`, `size` times, while many fibers of the default
// priority compute for a microsecond between yields. Reports the median time until it runs.
void wake_behind_busy(bench::parameters given) {
  twill::latch started{busy_fibers};
  std::atomic<bool> stop = false;
  const twill::channel<bench::clock::time_point> calls{1};
  const twill::channel<bench::clock::duration> answers{1};
  twill::runtime runtime{{.workers = given.workers}};

  auto busy = runtime.spawn([&] {
    bench::in_fibers(busy_fibers, [&](std::size_t) {
      started.count_down();
      while (!stop.load(std::memory_order_relaxed)) {
        compute_for(1us);
        twill::this_fiber::yield();
      }
    });
  });
  auto sleeper = runtime.spawn({.priority = static_cast<int>(given.argument)}, [&] {
    while (const auto called = calls.recv()) answers.send(bench::clock::now() - *called);
  });

  started.wait();
  std::vector<bench::clock::duration> delays;
  for (std::size_t i = 0; i < given.size; ++i) {
    std::this_thread::sleep_for(1ms);
    calls.send(bench::clock::now());
    delays.push_back(answers.recv().value());
  }
  calls.close();
  stop = true;
  sleeper.join();
  busy.join();
  bench::report_median(std::move(delays));
}

const bench::workload wake_behind_busy_workload{"wake_behind_busy", wake_behind_busy};

}  // namespace
