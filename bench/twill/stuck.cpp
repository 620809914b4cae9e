#include <algorithm>
#include <atomic>

#include "setup.hpp"

namespace {

using namespace std::chrono_literals;

// A fiber for each worker computes for `size` ms without yielding, while another sleeps 1 ms at a
// time. Reports the worst lateness of those sleeps.
void stuck(bench::parameters given) {
  bench::run(given.workers, [&] {
    std::atomic<unsigned> computing = given.workers;
    auto hogs = twill::spawn([&] {
      twill::this_fiber::sleep_for(5ms);
      bench::in_fibers(given.workers, [&](std::size_t) {
        const auto end = bench::clock::now() + std::chrono::milliseconds(given.size);
        while (bench::clock::now() < end) {
        }
        --computing;
      });
    });
    bench::clock::duration worst = -1ms;
    for (auto last = bench::clock::now(); computing > 0;) {
      twill::this_fiber::sleep_for(1ms);
      const auto now = bench::clock::now();
      worst = std::max(worst, now - last - 1ms);
      last = now;
    }
    hogs.join();
    bench::check(worst >= 0ms, "the sleeper ran");
    bench::report("ms", std::chrono::duration<double, std::milli>(worst).count());
  });
}

const bench::workload stuck_workload{"stuck", stuck};

}  // namespace
