#pragma once

#include <chrono>

#include <twill/clock.hpp>
#include <twill/detail/sync/access.hpp>
#include <twill/detail/sync/shared_mutex_core.hpp>
#include <twill/detail/wait/async_call.hpp>

namespace twill {

/// `std::shared_timed_mutex` for fibers and plain threads, of any runtime: one writer or many readers.
///
/// Both are served by priority and then in order, so neither starves the other, and waiters lend their
/// priority to the holders. Cancellation and `with_timeout` do not interrupt any call.
class shared_mutex {
 public:
  constexpr shared_mutex() noexcept = default;

  /// Parks until the caller alone holds the lock. Throws `std::logic_error` if it holds it in either mode.
  void lock() { core_.lock(mode::exclusive); }

  /// Takes the lock if nobody holds it, the caller included. Never parks.
  [[nodiscard]] bool try_lock() { return core_.try_lock(mode::exclusive); }

  /// As `lock`, but false if the time runs out first. They try at least once.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_for(std::chrono::duration<Rep, Period> timeout) {
    return core_.lock(mode::exclusive, detail::deadline_after(timeout));
  }
  template <class Clock, class Duration>
  [[nodiscard]] bool try_lock_until(std::chrono::time_point<Clock, Duration> deadline) {
    return core_.lock(mode::exclusive, detail::to_deadline(deadline));
  }

  /// Never parks. Throws `std::logic_error` unless the caller holds the lock exclusively.
  void unlock() { core_.unlock(); }

  /// Parks while a writer holds the lock or waits ahead of the caller. A caller that has a share gets another
  /// at once. Throws `std::logic_error` if it holds the lock exclusively.
  void lock_shared() { core_.lock(mode::shared); }

  /// Takes a share if `lock_shared` would not have to wait. Never parks.
  [[nodiscard]] bool try_lock_shared() { return core_.try_lock(mode::shared); }

  /// As `lock_shared`, but false if the time runs out first. They try at least once.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_shared_for(std::chrono::duration<Rep, Period> timeout) {
    return core_.lock(mode::shared, detail::deadline_after(timeout));
  }
  template <class Clock, class Duration>
  [[nodiscard]] bool try_lock_shared_until(std::chrono::time_point<Clock, Duration> deadline) {
    return core_.lock(mode::shared, detail::to_deadline(deadline));
  }

  /// Gives up one share. Never parks. Throws `std::logic_error` if the caller has none.
  void unlock_shared() { core_.unlock_shared(); }

  /// The twins of the calls that wait, for `co_await`.
  auto async_lock() {
    return detail::async_perform<detail::shared_mutex_operation>(core_, detail::untimed{}, mode::exclusive);
  }
  template <class Rep, class Period>
  auto async_try_lock_for(std::chrono::duration<Rep, Period> timeout) {
    return detail::async_perform<detail::shared_mutex_operation>(core_, detail::timed_for(timeout),
                                                                 mode::exclusive);
  }
  template <class Clock, class Duration>
  auto async_try_lock_until(std::chrono::time_point<Clock, Duration> deadline) {
    return detail::async_perform<detail::shared_mutex_operation>(core_, detail::timed_until(deadline),
                                                                 mode::exclusive);
  }
  auto async_lock_shared() {
    return detail::async_perform<detail::shared_mutex_operation>(core_, detail::untimed{}, mode::shared);
  }
  template <class Rep, class Period>
  auto async_try_lock_shared_for(std::chrono::duration<Rep, Period> timeout) {
    return detail::async_perform<detail::shared_mutex_operation>(core_, detail::timed_for(timeout),
                                                                 mode::shared);
  }
  template <class Clock, class Duration>
  auto async_try_lock_shared_until(std::chrono::time_point<Clock, Duration> deadline) {
    return detail::async_perform<detail::shared_mutex_operation>(core_, detail::timed_until(deadline),
                                                                 mode::shared);
  }

 private:
  friend struct detail::sync_access;
  using mode = detail::lock_mode;
  detail::shared_mutex_core core_{};
};

}  // namespace twill
