#pragma once

#include <chrono>
#include <concepts>
#include <stdexcept>
#include <system_error>
#include <type_traits>
#include <utility>

#include <twill/clock.hpp>
#include <twill/detail/wait/async_result.hpp>
#include <twill/detail/wait/interrupt.hpp>
#include <twill/detail/wait/off_stack.hpp>

namespace twill {

/// Thrown by the waits of a cancelled fiber, so that it unwinds. It is no `std::exception`, so a handler for
/// errors does not swallow it. A `catch (...)` should rethrow it.
struct cancelled {};

/// Thrown by `join` when the joined fiber ended by cancellation.
struct fiber_cancelled : std::runtime_error {
  using std::runtime_error::runtime_error;
  fiber_cancelled();
};

/// Thrown by `with_timeout` and `with_deadline`. Its code is `std::errc::timed_out`.
struct timed_out : std::system_error {
  timed_out();
};

/// While it lives, cancellation and the timeouts begun outside it do not interrupt the fiber that made it.
/// They take effect at the first wait after it.
class shield {
 public:
  shield() noexcept : owner_(detail::current_waiter()) { ++owner_.shields; }
  shield(const shield&) = delete;
  shield& operator=(const shield&) = delete;
  ~shield() { --owner_.shields; }

 private:
  detail::waiter& owner_;
};

/// Runs `fn` in the calling fiber or thread. Past `deadline` its waits throw `cancelled`, which leaves this
/// call as `timed_out`. If `fn` returns, its result is kept even when late. A task that it returns is
/// awaited.
///
/// Calls nest, and the one with the earliest deadline throws. A real cancellation passes through unchanged.
template <class Clock, class Duration, std::invocable F>
detail::final_result_of<F> with_deadline(std::chrono::time_point<Clock, Duration> deadline, F&& fn) {
  const auto scope = detail::make_pooled<detail::cancel_scope>(detail::to_deadline(deadline));
  try {
    return detail::call_to_end(std::forward<F>(fn));
  } catch (const cancelled&) {
    if (!scope->timed_out()) throw;
  }
  throw timed_out();
}

/// `with_deadline`, for a deadline `timeout` from now.
template <class Rep, class Period, std::invocable F>
detail::final_result_of<F> with_timeout(std::chrono::duration<Rep, Period> timeout, F&& fn) {
  return with_deadline(detail::deadline_after(timeout), std::forward<F>(fn));
}

}  // namespace twill
