// Small helpers for code that calls the kernel.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstddef>

namespace twill::detail {

inline std::size_t page_size() noexcept { return static_cast<std::size_t>(getpagesize()); }

/// `step` must be a power of two.
constexpr std::size_t round_up(std::size_t value, std::size_t step) noexcept {
  return (value + step - 1) & ~(step - 1);
}

/// Puts `errno` back at the end of a scope, so that twill's housekeeping never shows in a user's.
class errno_keeper {
 public:
  errno_keeper() noexcept = default;
  ~errno_keeper() { errno = saved_; }
  errno_keeper(const errno_keeper&) = delete;
  errno_keeper& operator=(const errno_keeper&) = delete;

 private:
  int saved_ = errno;
};

}  // namespace twill::detail
