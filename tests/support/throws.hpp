#pragma once

#include <gtest/gtest.h>

#include <string_view>

namespace twill::test {

/// Succeeds if `fn` throws an `Error` whose message is twill's and contains `part`.
template <class Error, class F>
testing::AssertionResult throws(std::string_view part, F fn) {
  try {
    fn();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (message.starts_with("twill: ") && message.find(part) != message.npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message was: " << message;
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace twill::test
