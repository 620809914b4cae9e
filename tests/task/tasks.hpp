// What the tests of tasks share.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <string>

#include <twill/task.hpp>

#include "support/runtimes.hpp"
#include "support/throws.hpp"

namespace twill::test {

inline constexpr std::chrono::hours for_ever{24};

/// Counts its live copies.
class token {
 public:
  explicit token(std::atomic<int>& live) noexcept : live_(&live) { ++*live_; }
  token(const token& other) noexcept : live_(other.live_) { ++*live_; }
  token& operator=(const token&) = delete;
  ~token() { --*live_; }

 private:
  std::atomic<int>* live_;
};

inline task<int> ready(int value) { co_return value; }

inline task<int> after_a_yield(int value) {
  co_await async_yield();
  co_return value;
}

inline task<int> failing(const char* what) {
  co_await async_yield();
  throw std::runtime_error(what);
}

inline task<int> stuck() {
  co_await async_sleep_for(for_ever);
  co_return 0;
}

}  // namespace twill::test
