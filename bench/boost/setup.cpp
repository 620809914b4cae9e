#include "setup.hpp"

#include <sys/mman.h>

#include <boost/fiber/algo/shared_work.hpp>
#include <boost/fiber/algo/work_stealing.hpp>
#include <boost/fiber/future/promise.hpp>
#include <latch>
#include <mutex>
#include <thread>

namespace bench {
namespace {

constexpr std::size_t stack_size = 16 << 10;
constexpr std::size_t batch = 256;  // Stacks move between a cache and the depot this many at a time.

using stack_tops = std::vector<char*>;

thread_local stack_tops cache;
std::mutex depot_mutex;
stack_tops depot;

void move_batch(stack_tops& from, stack_tops& to) {
  to.insert(to.end(), from.end() - batch, from.end());
  from.resize(from.size() - batch);
}

void refill_cache() {
  if (const std::lock_guard lock{depot_mutex}; !depot.empty()) {
    move_batch(depot, cache);
    return;
  }
  void* slab = mmap(nullptr, batch * stack_size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  check(slab != MAP_FAILED, "there is memory for stacks");
  for (std::size_t i = 1; i <= batch; ++i) cache.push_back(static_cast<char*>(slab) + i * stack_size);
}

void use_chosen_scheduler(unsigned workers) {
  namespace fibers = boost::fibers;
  if (configured("BENCH_SCHEDULER", "shared_work")) {
    fibers::use_scheduling_algorithm<fibers::algo::shared_work>();
  } else {
    fibers::use_scheduling_algorithm<fibers::algo::work_stealing>(workers);
  }
}

}  // namespace

const boost::fibers::launch chosen_launch =
    configured("BENCH_LAUNCH", "post") ? boost::fibers::launch::post : boost::fibers::launch::dispatch;

boost::context::stack_context pooled_stack::allocate() {
  if (cache.empty()) refill_cache();
  boost::context::stack_context stack;
  stack.size = stack_size;
  stack.sp = cache.back();
  cache.pop_back();
  return stack;
}

void pooled_stack::deallocate(boost::context::stack_context& stack) noexcept {
  cache.push_back(static_cast<char*>(stack.sp));
  if (cache.size() < 2 * batch) return;
  const std::lock_guard lock{depot_mutex};
  move_batch(cache, depot);
}

void run(unsigned workers, const std::function<void()>& body) {
  // One thread keeps the default scheduler, round_robin, which is the cheapest.
  if (workers > 1) {
    static std::latch started{workers};
    for (unsigned i = 1; i < workers; ++i) {
      std::thread{[workers] {
        use_chosen_scheduler(workers);
        started.arrive_and_wait();
        boost::fibers::promise<void> never;
        never.get_future().wait();
      }}.detach();
    }
    use_chosen_scheduler(workers);
    started.arrive_and_wait();
  }
  boost::fibers::fiber{body}.join();
}

}  // namespace bench
