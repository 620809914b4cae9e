// What the layers below the tasks need in order to offer `async_` twins. Awaiting one takes <twill/task.hpp>.
#pragma once

#include <coroutine>
#include <type_traits>
#include <utility>

#include <twill/detail/wait/async_result.hpp>
#include <twill/detail/wait/wait.hpp>

namespace twill::detail {

// When a wait gives up. Each is called as the wait begins, so a timeout counts from the `co_await`.

struct untimed {
  clock::time_point operator()() const noexcept { return no_deadline; }
};

struct timed_for {
  template <class Rep, class Period>
  explicit timed_for(std::chrono::duration<Rep, Period> timeout) noexcept : length(clamp_duration(timeout)) {}
  clock::time_point operator()() const noexcept { return deadline_after(length); }

  clock::duration length;
};

struct timed_until {
  template <class Clock, class Duration>
  explicit timed_until(std::chrono::time_point<Clock, Duration> when) : deadline(to_deadline(when)) {}
  clock::time_point operator()() const noexcept { return deadline; }

  clock::time_point deadline;
};

// What a wait gives, from its operation and how it ended.

struct gives_nothing {
  void operator()(const auto&, wait_status status) const { took_effect(status); }
};

struct gives_whether_in_time {
  bool operator()(const auto&, wait_status status) const { return took_effect(status); }
};

struct gives_status {
  wait_status operator()(const auto&, wait_status status) const noexcept { return status; }
};

/// A wait that has not begun. Awaiting it calls `make()` for a wait_operation, or a reference to one, drives
/// that in the awaiting task's frame, and gives `finish(operation, status)`.
template <class Make, class Finish, class Timing>
struct [[nodiscard("it does nothing until it is awaited")]] async_call {
  [[no_unique_address]] Make make;
  [[no_unique_address]] Finish finish;
  [[no_unique_address]] Timing timing;
};

template <class Make, class Finish = gives_nothing, class Timing = untimed>
async_call<Make, Finish, Timing> async_wait_on(Make make, Finish finish = {}, Timing timing = {}) {
  return {std::move(make), std::move(finish), timing};
}

/// Awaits an `Operation(resource, args...)`. Gives nothing if untimed, or else whether it was in time.
template <wait_operation Operation, class Resource, class Timing = untimed, class... Args>
auto async_perform(Resource& resource, Timing timing = {}, Args... args) {
  using finish = std::conditional_t<std::is_same_v<Timing, untimed>, gives_nothing, gives_whether_in_time>;
  return async_wait_on([&resource, args...] { return Operation(resource, args...); }, finish{}, timing);
}

/// Awaits an operation that the caller keeps.
template <wait_operation Operation, class Finish = gives_nothing, class Timing = untimed>
auto async_drive(Operation& operation, Finish finish = {}, Timing timing = {}) {
  return async_wait_on([&operation]() -> Operation& { return operation; }, std::move(finish), timing);
}

/// A task that awaits `awaitable` and drops the result.
template <class Awaitable>
later_task<void, Awaitable> task_ignoring(Awaitable awaitable) {
  co_await std::move(awaitable);
}

template <class Make, class Finish, class Timing>
struct async_result<async_call<Make, Finish, Timing>> {
  using type = std::invoke_result_t<Finish&, std::invoke_result_t<Make&>&, wait_status>;
};

}  // namespace twill::detail
