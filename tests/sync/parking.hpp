// What the tests of the locks and signals share.
#pragma once

#include <chrono>
#include <utility>
#include <vector>

#include "support/runtimes.hpp"

namespace twill::test {

/// A timeout that no passing test reaches.
inline constexpr std::chrono::hours ages{1};

/// Starts `fn`, and returns once it is parked.
template <class F>
auto spawn_parked(F fn, const fiber_options& options = {}) {
  auto started = spawn(options, std::move(fn));
  // Sleeping lets a fiber of any priority get there.
  while (started.state() != fiber_state::waiting && started.state() != fiber_state::finished) {
    this_fiber::sleep_for(std::chrono::microseconds(20));
  }
  EXPECT_EQ(started.state(), fiber_state::waiting);
  return started;
}

/// What `fn` gives in another fiber.
template <class F>
auto elsewhere(F fn) {
  return spawn(std::move(fn)).join();
}

/// Runs `fn(0)` to `fn(count - 1)` as fibers, and waits for them.
template <class F>
void in_fibers(int count, F fn) {
  std::vector<fiber<>> all;
  all.reserve(static_cast<std::size_t>(count));
  for (int index = 0; index < count; ++index) all.push_back(spawn([&fn, index] { fn(index); }));
  for (fiber<>& each : all) each.join();
}

/// Wakes a parked fiber for no reason, as the scheduler may at any time. Only for run_alone().
inline void rouse(const detail::fiber_handle& parked) {
  detail::waiter& target = detail::fiber_access::record(parked, "rouse");
  ASSERT_TRUE(target.claim(detail::wait_word::roused_case));
  detail::resume(target);
}

}  // namespace twill::test
