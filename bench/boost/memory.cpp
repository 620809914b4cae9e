#include <atomic>
#include <boost/fiber/future/promise.hpp>

#include "setup.hpp"

namespace {

void park(bench::parameters given) {
  boost::fibers::promise<void> release;
  const auto released = release.get_future().share();
  std::atomic<std::size_t> started = 0;
  std::atomic<std::size_t> woken = 0;
  bench::run(given.workers, [&] {
    bench::checkpoint("empty");
    for (std::size_t i = 0; i < given.size; ++i) {
      bench::spawn([&] {
        ++started;
        released.wait();
        ++woken;
      }).detach();
    }
    while (started < given.size) boost::this_fiber::yield();
    bench::checkpoint("parked");
    bench::check(woken == 0, "the fibers stayed parked");
    release.set_value();
    while (woken < given.size) boost::this_fiber::yield();
    bench::checkpoint("ended");
  });
}

const bench::workload park_workload{"park", park};

}  // namespace
