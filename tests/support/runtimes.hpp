#pragma once

#include <gtest/gtest.h>

#include <string>
#include <utility>

#include <twill/runtime.hpp>
#include <twill/this_fiber.hpp>

namespace twill::test {

/// A fixture whose tests run on 1, 2 and 8 workers. Declare a suite with TWILL_WORKER_SUITE.
class on_workers : public testing::TestWithParam<unsigned> {
 protected:
  template <class F>
  static auto run(F fn) {
    return runtime({.workers = GetParam()}).run(std::move(fn));
  }
};

/// Runs `fn` where only one fiber runs at a time, so that the order of events is fixed.
template <class F>
auto run_alone(F fn) {
  return runtime({.workers = 1, .spare_threads = 0}).run(std::move(fn));
}

template <class Condition>
void yield_until(Condition condition) {
  while (!condition()) this_fiber::yield();
}

/// Returns once `other` is enlisted with what it waits for.
template <class T>
void until_parked(const fiber<T>& other) {
  yield_until([&] { return other.state() == fiber_state::waiting; });
}

/// The message of the `Error` that `fn` throws. The test fails if it throws none.
template <class Error, class F>
std::string message_of(F fn) {
  try {
    fn();
  } catch (const Error& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return {};
}

inline testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << text << "\" does not mention \"" << part << '"';
}

}  // namespace twill::test

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name being declared.
#define TWILL_WORKER_SUITE(name)          \
  using name = ::twill::test::on_workers; \
  INSTANTIATE_TEST_SUITE_P(workers, name, testing::Values(1U, 2U, 8U), testing::PrintToStringParamName())
// NOLINTEND(bugprone-macro-parentheses)
