#include <algorithm>
#include <array>
#include <numeric>

#include "setup.hpp"

namespace {

void spawn_join(bench::parameters given) {
  bench::run(given.workers, [&] {
    bench::time_warm(given.size, [](std::size_t count) {
      std::size_t sum = 0;
      for (std::size_t i = 0; i < count; ++i) bench::spawn([&sum, i] { sum += i; }).join();
      bench::check(sum == bench::sum_below(count), "every fiber ran once");
      return count;
    });
  });
}

void spawn_batch(bench::parameters given) {
  bench::run(given.workers, [&] {
    bench::time_cold(given.size, [](std::size_t count) {
      std::vector<std::size_t> results(count);
      bench::in_fibers(count, [&](std::size_t i) { results[i] = i; });
      const std::size_t sum = std::reduce(results.begin(), results.end());
      bench::check(sum == bench::sum_below(count), "every fiber ran once");
      return count;
    });
  });
}

// Always dispatch: a leaf that runs at once frees its stack long before a posted one would.
std::size_t sum_tree(std::size_t first, std::size_t leaves) {
  if (leaves == 1) return first;
  const std::size_t step = (leaves + 9) / 10;
  std::array<boost::fibers::fiber, 10> children;
  std::array<std::size_t, 10> sums{};
  std::size_t count = 0;
  for (std::size_t offset = 0; offset < leaves; offset += step) {
    const auto child = [=, &sum = sums[count]] {
      sum = sum_tree(first + offset, std::min(step, leaves - offset));
    };
    children[count++] = bench::spawn(child, boost::fibers::launch::dispatch);
  }
  for (std::size_t i = 0; i < count; ++i) children[i].join();
  return std::reduce(sums.begin(), sums.end());
}

void skynet(bench::parameters given) {
  bench::run(given.workers, [&] {
    bench::time_cold(given.size, [](std::size_t leaves) {
      bench::check(sum_tree(0, leaves) == bench::sum_below(leaves), "the leaves add up");
      return leaves;
    });
  });
}

const bench::workload spawn_join_workload{"spawn_join", spawn_join};
const bench::workload spawn_batch_workload{"spawn_batch", spawn_batch};
const bench::workload skynet_workload{"skynet", skynet};

}  // namespace
