#pragma once

#include <chrono>
#include <cstddef>

#include <twill/clock.hpp>
#include <twill/detail/base/error.hpp>
#include <twill/detail/sync/access.hpp>
#include <twill/detail/sync/semaphore_core.hpp>
#include <twill/detail/wait/async_call.hpp>

namespace twill {

/// `std::counting_semaphore`. Waiters get permits in the order they came. Any fibers and threads may call it
/// at once, and any may release what another acquired.
class semaphore {
 public:
  /// Throws `std::invalid_argument` outside 0 to `max()`.
  constexpr explicit semaphore(std::ptrdiff_t permits) : core_(checked(permits)) {}

  /// The most permits that can be free.
  static constexpr std::ptrdiff_t max() noexcept { return detail::semaphore_core::most_permits; }

  /// Parks until it has taken a permit. Throws `cancelled`, and then has taken none.
  void acquire() { core_.take(); }

  /// Takes a permit if one is free. Never parks.
  [[nodiscard]] bool try_acquire() noexcept {
    detail::choice_point();
    return core_.try_take();
  }

  /// As `acquire`, but false if the time runs out first. They try at least once.
  template <class Rep, class Period>
  [[nodiscard]] bool try_acquire_for(std::chrono::duration<Rep, Period> timeout) {
    return core_.take(detail::deadline_after(timeout));
  }
  template <class Clock, class Duration>
  [[nodiscard]] bool try_acquire_until(std::chrono::time_point<Clock, Duration> deadline) {
    return core_.take(detail::to_deadline(deadline));
  }

  /// Never parks. Throws `std::invalid_argument` for a negative count, and `std::logic_error` past `max()`.
  void release(std::ptrdiff_t permits = 1) { core_.give(permits); }

  /// The twins of the calls that wait, for `co_await`.
  auto async_acquire() { return detail::async_perform<detail::acquire_operation>(core_); }
  template <class Rep, class Period>
  auto async_try_acquire_for(std::chrono::duration<Rep, Period> timeout) {
    return detail::async_perform<detail::acquire_operation>(core_, detail::timed_for(timeout));
  }
  template <class Clock, class Duration>
  auto async_try_acquire_until(std::chrono::time_point<Clock, Duration> deadline) {
    return detail::async_perform<detail::acquire_operation>(core_, detail::timed_until(deadline));
  }

 private:
  friend struct detail::sync_access;

  static constexpr std::ptrdiff_t checked(std::ptrdiff_t permits) {
    if (permits < 0 || permits > max())
      detail::throw_invalid_argument("a semaphore takes 0 to max() permits");
    return permits;
  }

  detail::semaphore_core core_;
};

}  // namespace twill
