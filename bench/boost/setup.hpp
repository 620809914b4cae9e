#pragma once

// Boost.Fiber set up for speed: small unguarded stacks from a pool, and the runner's choice of
// scheduler (BENCH_SCHEDULER) and launch policy (BENCH_LAUNCH).

#include <boost/context/stack_context.hpp>
#include <boost/fiber/fiber.hpp>
#include <boost/fiber/operations.hpp>
#include <functional>
#include <vector>

#include "support/harness.hpp"

namespace bench {

/// A stack allocator with a cache for each thread. Boost's own pool is for one thread only.
struct pooled_stack {
  static boost::context::stack_context allocate();
  static void deallocate(boost::context::stack_context& stack) noexcept;
};

extern const boost::fibers::launch chosen_launch;

template <class F>
boost::fibers::fiber spawn(F fn, boost::fibers::launch policy = chosen_launch) {
  return boost::fibers::fiber{policy, std::allocator_arg, pooled_stack{}, std::move(fn)};
}

/// Runs `fn(0)` to `fn(count - 1)` in a fiber each, and joins them.
template <class F>
void in_fibers(std::size_t count, const F& fn) {
  std::vector<boost::fibers::fiber> fibers;
  fibers.reserve(count);
  for (std::size_t i = 0; i < count; ++i) fibers.push_back(spawn([&fn, i] { fn(i); }));
  for (auto& fiber : fibers) fiber.join();
}

/// Runs `body` as a fiber on `workers` threads. A process may call it once.
void run(unsigned workers, const std::function<void()>& body);

}  // namespace bench
