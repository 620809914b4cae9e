#include <mutex>

#include "setup.hpp"

namespace {

// `argument` fibers share `size` increments of one counter.
void mutex(bench::parameters given) {
  bench::run(given.workers, [&] {
    bench::time_warm(given.size, [fibers = given.argument](std::size_t increments) {
      const std::size_t each = increments / fibers + 1;
      twill::mutex guard;
      std::size_t counter = 0;
      bench::in_fibers(fibers, [&](std::size_t) {
        for (std::size_t i = 0; i < each; ++i) {
          const std::lock_guard lock{guard};
          ++counter;
        }
      });
      bench::check(counter == each * fibers, "no increment was lost");
      return counter;
    });
  });
}

const bench::workload mutex_workload{"mutex", mutex};

}  // namespace
