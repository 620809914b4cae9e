#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

#include <twill/channel.hpp>
#include <twill/detail/scheduler/join.hpp>
#include <twill/detail/sync/select_operation.hpp>
#include <twill/fiber.hpp>

namespace twill {
namespace detail {

/// The operation that `on_ready` waits with. Each type that it takes has such an overload.
inline join_operation ready_operation(const fiber_handle& handle) {
  return join_operation(fiber_access::record(handle, "on_ready"));
}

}  // namespace detail

/// Waits until one of `cases` can go ahead, lets only that one take effect, runs its handler in the caller,
/// and returns its index. Among several that are ready, each is equally likely. It allocates nothing.
///
/// Write the cases in the call: they refer to their arguments. `.when(condition)` switches one off; with all
/// of them off, only cancellation ends the wait. The cases for descriptors are in <twill/readiness.hpp>.
///
/// Throws `cancelled`, even if a case is ready, and then none has taken effect. What a handler throws passes
/// through.
template <detail::select_case... Cases>
  requires(sizeof...(Cases) > 0)
std::size_t select(Cases&&... cases) {
  const detail::off_stack<detail::selection<Cases...>> selection(cases...);
  selection->wait();
  return selection->run_chosen(detail::calls_to_end{}, cases...);
}

/// The twin of `select`, for `co_await`. It keeps the cases, but what they refer to must last until the await
/// is over. A task that a handler returns is awaited.
template <detail::select_case... Cases>
  requires(sizeof...(Cases) > 0)
detail::later_task<std::size_t, Cases...> async_select(Cases... cases) {
  detail::selection<Cases...> selection(cases...);
  {
    detail::value_shelter shelter;
    if (detail::on_shared_stack()) selection.take_shelter(shelter);
    co_await detail::async_drive(selection, detail::gives_nothing{},
                                 detail::timed_until(selection.deadline()));
  }
  detail::later_task<void, Cases...> rest;
  const std::size_t chosen = selection.run_chosen(detail::calls_to_start<decltype(rest)>{rest}, cases...);
  if (rest.valid()) co_await rest;
  co_return chosen;
}

/// Receives from `from`. The handler gets the value, or nothing if the channel is closed and drained.
template <class T, std::invocable<std::optional<T>> Handler>
[[nodiscard]] auto on_recv(const channel<T>& from, Handler handler) {
  return detail::outcome_case(
      [&from] { return detail::recv_operation<T>(detail::channel_access::state(from)); }, std::move(handler));
}

/// Sends `value` to `to`. The handler gets true, or false if the channel is closed. The value is moved from
/// only if it is sent, so several cases may offer the same one.
template <class T, std::invocable<bool> Handler>
[[nodiscard]] auto on_send(const channel<T>& to, std::type_identity_t<T>&& value, Handler handler) {
  return detail::outcome_case(
      [&to, &value] { return detail::send_operation(detail::channel_access::state(to), value); },
      std::move(handler));
}

template <class T, std::invocable<bool> Handler>
[[nodiscard]] auto on_send(const channel<T>& to, const std::type_identity_t<T>& value, Handler handler) {
  return detail::outcome_case(
      [&to, &value] { return detail::send_copy_operation<T>(detail::channel_access::state(to), value); },
      std::move(handler));
}

/// Ready once a fiber has finished, an event is set, or a future has its result. It consumes nothing: the
/// handler may call `join` or `get`, which then do not wait. `select` throws `std::logic_error` for an empty
/// handle.
template <class Source, std::invocable Handler>
[[nodiscard]] auto on_ready(Source&& source, Handler handler) {
  return detail::operation_case(
      [&source] {
        using detail::ready_operation;
        return ready_operation(source);
      },
      std::move(handler));
}

/// Runs if no other case is ready by `deadline`. Of several, the earliest counts.
template <class Clock, class Duration, std::invocable Handler>
[[nodiscard]] auto on_deadline(std::chrono::time_point<Clock, Duration> deadline, Handler handler) {
  return detail::time_case<Handler>(detail::to_deadline(deadline), std::move(handler));
}

/// `on_deadline`, for a deadline `timeout` from now.
template <class Rep, class Period, std::invocable Handler>
[[nodiscard]] auto on_timeout(std::chrono::duration<Rep, Period> timeout, Handler handler) {
  return detail::time_case<Handler>(detail::deadline_after(timeout), std::move(handler));
}

/// Runs if no other case is ready at once, so that `select` does not wait.
template <std::invocable Handler>
[[nodiscard]] auto otherwise(Handler handler) {
  return detail::time_case<Handler>(std::nullopt, std::move(handler));
}

}  // namespace twill
