#include <mutex>

#include "setup.hpp"

namespace {

using namespace std::chrono_literals;

void small_test() {
  twill::mutex guard;
  int total = 0;
  const twill::channel<int> reports;
  const auto work = [&] {
    for (int round = 0; round < 3; ++round) {
      const std::lock_guard lock{guard};
      ++total;
    }
    twill::this_fiber::sleep_for(1s);
    reports.send(1);
  };
  const twill::fiber<> first = twill::spawn(work);
  const twill::fiber<> second = twill::spawn(work);
  const int reported = reports.recv_for(1min).value() + reports.recv_for(1min).value();
  bench::check(reported == 2 && total == 6, "both fibers did their work");
}

// `size` runs, each with a seed of its own.
void explore(bench::parameters given) {
  bench::time_warm(given.size, [](std::size_t runs) {
    bench::check(!twill::explore(runs, small_test), "no run failed");
    return runs;
  });
}

const bench::workload explore_workload{"explore", explore};

}  // namespace
