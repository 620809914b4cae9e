// What `async_with_timeout` and its like are given to run.
#pragma once

#include <concepts>
#include <functional>
#include <type_traits>
#include <utility>

#include <twill/detail/task/promise.hpp>

namespace twill::detail {

/// An awaitable, a callable that returns one, or an ordinary callable.
template <class Work, class... Args>
concept task_work = std::invocable<Work, Args...> || (sizeof...(Args) == 0 && awaitable<Work>);

template <class F, class... Args>
task<std::invoke_result_t<F, Args&...>> task_calling(F& fn, Args&... args) {
  co_return std::invoke(std::move(fn), args...);
}

/// The awaitable that does `work`, which must outlive it.
template <class Work, class... Args>
decltype(auto) start_work(Work& work, Args&... args) {
  if constexpr (!std::invocable<Work, Args&...>) {
    return std::move(work);
  } else if constexpr (awaitable<std::invoke_result_t<Work, Args&...>>) {
    return std::invoke(std::move(work), args...);
  } else {
    return task_calling(work, args...);
  }
}

template <class Work, class... Args>
using work_result = await_result<decltype(start_work(std::declval<Work&>(), std::declval<Args&>()...))>;

}  // namespace twill::detail
