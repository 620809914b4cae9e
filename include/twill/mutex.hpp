#pragma once

#include <chrono>

#include <twill/clock.hpp>
#include <twill/detail/sync/access.hpp>
#include <twill/detail/sync/mutex_core.hpp>
#include <twill/detail/wait/async_call.hpp>

namespace twill {

/// `std::timed_mutex` for fibers and plain threads, of any runtime. The owner is the fiber, so it may wait or
/// change threads while it holds the lock.
///
/// Waiters lend their priority to the owner, and are served by priority and then in order. A running fiber
/// may overtake them, but only for about a millisecond each. Cancellation and `with_timeout` do not
/// interrupt any call.
class mutex {
 public:
  constexpr mutex() noexcept = default;

  /// Parks until the caller holds the lock. Throws `std::logic_error` if it does already.
  void lock() { core_.lock(); }

  /// Takes the lock if nobody holds it, the caller included. Never parks.
  [[nodiscard]] bool try_lock() noexcept {
    detail::choice_point();
    return core_.try_lock(detail::current_waiter());
  }

  /// As `lock`, but false if the time runs out first. They try at least once.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_for(std::chrono::duration<Rep, Period> timeout) {
    return try_lock() || core_.lock(detail::deadline_after(timeout));
  }
  template <class Clock, class Duration>
  [[nodiscard]] bool try_lock_until(std::chrono::time_point<Clock, Duration> deadline) {
    return core_.lock(detail::to_deadline(deadline));
  }

  /// Never parks. Throws `std::logic_error` if the caller does not hold the lock.
  void unlock() { core_.unlock(); }

  /// The twins of the calls that wait, for `co_await`.
  auto async_lock() { return detail::async_perform<detail::lock_operation>(core_); }
  template <class Rep, class Period>
  auto async_try_lock_for(std::chrono::duration<Rep, Period> timeout) {
    return detail::async_perform<detail::lock_operation>(core_, detail::timed_for(timeout));
  }
  template <class Clock, class Duration>
  auto async_try_lock_until(std::chrono::time_point<Clock, Duration> deadline) {
    return detail::async_perform<detail::lock_operation>(core_, detail::timed_until(deadline));
  }

 private:
  friend struct detail::sync_access;
  detail::mutex_core core_{};
};

/// A `mutex` that its owner may lock again. It is free after as many unlocks as locks.
class recursive_mutex {
 public:
  constexpr recursive_mutex() noexcept = default;

  /// Parks while somebody else holds the lock.
  void lock() { core_.lock(); }

  /// Takes the lock unless somebody else holds it. Never parks.
  [[nodiscard]] bool try_lock() noexcept {
    detail::choice_point();
    const detail::waiter& self = detail::current_waiter();
    return core_.reenter(self) || core_.mutex.try_lock(self);
  }

  /// As `lock`, but false if the time runs out first. They try at least once.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_for(std::chrono::duration<Rep, Period> timeout) {
    return try_lock() || core_.lock(detail::deadline_after(timeout));
  }
  template <class Clock, class Duration>
  [[nodiscard]] bool try_lock_until(std::chrono::time_point<Clock, Duration> deadline) {
    return core_.lock(detail::to_deadline(deadline));
  }

  /// Gives up one hold. Never parks. Throws `std::logic_error` if the caller has none.
  void unlock() { core_.unlock(); }

  /// The twins of the calls that wait, for `co_await`.
  auto async_lock() { return detail::async_perform<detail::recursive_operation>(core_); }
  template <class Rep, class Period>
  auto async_try_lock_for(std::chrono::duration<Rep, Period> timeout) {
    return detail::async_perform<detail::recursive_operation>(core_, detail::timed_for(timeout));
  }
  template <class Clock, class Duration>
  auto async_try_lock_until(std::chrono::time_point<Clock, Duration> deadline) {
    return detail::async_perform<detail::recursive_operation>(core_, detail::timed_until(deadline));
  }

 private:
  friend struct detail::sync_access;
  detail::recursive_core core_{};
};

}  // namespace twill
