// What the scheduler's tests share.
#pragma once

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include <twill/cancellation.hpp>

#include "support/process.hpp"
#include "support/runtimes.hpp"
#include "support/throws.hpp"

namespace twill::test {

using namespace std::chrono_literals;

/// ThreadSanitizer's fibers are large and slow to make, and under an emulator everything is slow.
constexpr int scaled(int count) {
  return TWILL_TSAN != 0 || emulated ? count / 50 : TWILL_ASAN != 0 ? count / 10 : count;
}

inline void park_until_cancelled() { this_fiber::sleep_for(std::chrono::hours::max()); }

/// Holds the thread without telling the scheduler.
inline void spin_until(const std::atomic<bool>& flag) {
  while (!flag) std::this_thread::yield();
}

/// For a plain thread, to wait for what only the passing of time brings about.
template <class Condition>
void poll_until(Condition condition) {
  while (!condition()) std::this_thread::sleep_for(1ms);
}

template <class T>
void join_all(std::vector<fiber<T>>& fibers) {
  for (fiber<T>& one : fibers) one.join();
}

template <class F>
auto spawn_many(int count, F fn, const fiber_options& options = {}) {
  std::vector<fiber<decltype(fn(0))>> fibers;
  fibers.reserve(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) fibers.push_back(spawn(options, fn, i));
  return fibers;
}

/// Runs a function when it goes out of scope.
template <class F>
struct at_exit {
  ~at_exit() { fn(); }
  F fn;
};
template <class F>
at_exit(F) -> at_exit<F>;

/// Returns on another thread. The runtime needs a second worker or a spare.
inline void migrate() {
  for (const pid_t before = gettid(); gettid() == before;) {
    const auto back = std::make_shared<std::atomic<bool>>(false);
    // Keeps this thread to itself until the caller has been taken elsewhere.
    go([=] {
      if (gettid() == before) spin_until(*back);
    });
    this_fiber::yield();
    *back = true;
  }
}

}  // namespace twill::test
