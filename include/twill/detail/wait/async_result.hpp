// What the layers below the tasks need in order to take a function that returns one.
#pragma once

#include <type_traits>
#include <utility>

namespace twill {

template <class T = void>
class task;

namespace detail {

/// Has a `type` for each of twill's own awaitables: what awaiting it gives.
template <class Awaitable>
struct async_result {};

template <class T>
struct async_result<task<T>> {
  using type = T;
};

template <class Awaitable>
concept own_awaitable = requires { typename async_result<Awaitable>::type; };

/// What a function that returns `Returned` comes to in the end: a task's result, or else `Returned` itself.
template <class Returned>
using final_result = typename std::conditional_t<own_awaitable<Returned>, async_result<Returned>,
                                                 std::type_identity<Returned>>::type;

template <class F, class... Args>
using final_result_of = final_result<std::invoke_result_t<F, Args...>>;

/// Calls `fn`, and if that returns a task, runs the task to its end in the caller.
template <class F, class... Args>
[[gnu::always_inline]] inline final_result_of<F, Args...> call_to_end(F&& fn, Args&&... args) {
  using returned = std::invoke_result_t<F, Args...>;
  if constexpr (own_awaitable<returned>) {
    return await(task<final_result<returned>>(std::forward<F>(fn)(std::forward<Args>(args)...)));
  } else {
    return std::forward<F>(fn)(std::forward<Args>(args)...);
  }
}

template <class T, class...>
struct first_of {
  using type = T;
};

/// `task<T>`, for a template that must not need the complete type before it is instantiated.
template <class T, class... Parameters>
using later_task = typename first_of<task<T>, Parameters...>::type;

}  // namespace detail
}  // namespace twill
