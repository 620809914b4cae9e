#pragma once

#include <cstddef>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <twill/detail/task/group.hpp>
#include <twill/task.hpp>

namespace twill {

/// Awaits all of `awaitables` at once, and gives their results in order, with `std::monostate` for `void`.
///
/// Each runs as a task of its own, in parallel with the others, at the caller's priority. The first exception
/// cancels the rest, and is rethrown once all have ended. Cancelling the caller, or a timeout around it,
/// cancels them too; if they all return even so, their results are kept.
template <detail::awaitable... Awaitables>
task<std::tuple<detail::tuple_part<detail::await_result<Awaitables>>...>> when_all(Awaitables... awaitables) {
  using all_results = std::tuple<detail::tuple_part<detail::await_result<Awaitables>>...>;
  std::tuple<std::optional<detail::stored_part<detail::await_result<Awaitables>>>...> results;
  detail::task_group group(sizeof...(Awaitables));
  group.start_each(results, awaitables...);
  co_await group.finish();
  co_return std::apply([](auto&... result) { return all_results(std::move(*result)...); }, results);
}

/// The same over a vector. It gives a vector of the results, which has `std::reference_wrapper` for
/// references, or nothing for `void`.
template <detail::awaitable Awaitable>
task<detail::vector_of_parts<detail::await_result<Awaitable>>> when_all(std::vector<Awaitable> awaitables) {
  using result_type = detail::await_result<Awaitable>;
  std::vector<std::optional<detail::stored_part<result_type>>> results(awaitables.size());
  detail::task_group group(awaitables.size());
  for (std::size_t i = 0; i < awaitables.size(); ++i) group.start(awaitables[i], results[i]);
  co_await group.finish();
  if constexpr (!std::is_void_v<result_type>) {
    detail::vector_of_parts<result_type> values;
    values.reserve(results.size());
    for (auto& result : results) values.push_back(std::move(*result));
    co_return values;
  }
}

}  // namespace twill
