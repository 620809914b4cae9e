#pragma once

#include <concepts>
#include <functional>
#include <utility>

#include <twill/detail/sync/access.hpp>
#include <twill/detail/sync/once_core.hpp>
#include <twill/detail/wait/async_result.hpp>

namespace twill {

/// Remembers whether `call_once` has succeeded.
class once_flag {
 public:
  constexpr once_flag() noexcept = default;

 private:
  friend struct detail::sync_access;
  detail::once_core core_{};
};

/// Runs `fn(args...)`, unless a call on `flag` has returned before. Any fibers and threads may call it at
/// once: one runs its `fn`, which may wait, and the rest park until that ends. If it throws, the exception
/// goes to its caller and the next one tries.
///
/// Throws `cancelled` only if it has to park, and `std::logic_error` if `fn` calls it on the same flag.
template <class F, class... Args>
  requires std::invocable<F, Args...>
void call_once(once_flag& flag, F&& fn, Args&&... args) {
  detail::once_core& once = detail::sync_access::core(flag);
  if (once.done() || !once.begin()) return;
  try {
    detail::call_to_end(
        [&]() -> decltype(auto) { return std::invoke(std::forward<F>(fn), std::forward<Args>(args)...); });
  } catch (...) {
    once.end(false);
    throw;
  }
  once.end(true);
}

}  // namespace twill
