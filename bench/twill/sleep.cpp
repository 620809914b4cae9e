#include <atomic>

#include "setup.hpp"

namespace {

using namespace std::chrono_literals;

bench::clock::duration lateness_of_sleep(std::chrono::milliseconds length) {
  const auto start = bench::clock::now();
  twill::this_fiber::sleep_for(length);
  return bench::clock::now() - start - length;
}

// `size` fibers each sleep 10 ms.
void sleep_batch(bench::parameters given) {
  bench::run(given.workers, [&] {
    bench::time_cold(given.size, [](std::size_t count) {
      std::atomic<std::size_t> slept = 0;
      bench::in_fibers(count, [&](std::size_t) {
        if (lateness_of_sleep(10ms) >= 0ms) ++slept;
      });
      bench::check(slept == count, "every fiber slept its full time");
      return count;
    });
  });
}

// `argument` fibers each sleep 1 ms, `size` times.
void lateness(bench::parameters given) {
  std::vector<bench::clock::duration> delays(given.argument * given.size, -1ms);
  bench::run(given.workers, [&] {
    bench::in_fibers(given.argument, [&](std::size_t fiber) {
      for (std::size_t i = 0; i < given.size; ++i) delays[fiber * given.size + i] = lateness_of_sleep(1ms);
    });
  });
  bench::report_median(std::move(delays));
}

const bench::workload sleep_batch_workload{"sleep_batch", sleep_batch};
const bench::workload lateness_workload{"lateness", lateness};

}  // namespace
