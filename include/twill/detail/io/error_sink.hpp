#pragma once

#include <system_error>

#include <twill/detail/wait/async_result.hpp>

namespace twill::detail {

/// The last argument of an `async_` I/O call: a `std::error_code&` to set, or nothing, and then it throws.
class error_sink {
 public:
  error_sink() = default;
  error_sink(std::error_code& into) noexcept : into_(&into) {}

  /// Sets the caller's code, if it gave one. True if instead `error` has to be thrown.
  [[nodiscard]] bool must_throw(const std::error_code& error) const noexcept {
    if (into_ != nullptr) *into_ = error;
    return into_ == nullptr && error;
  }

 private:
  std::error_code* into_ = nullptr;
};

}  // namespace twill::detail
