// For the few allocations that a wait cannot do without, and whose failure nobody could be told of. Whatever
// can do without should, since a shortage may last.
#pragma once

#include <new>

namespace twill::detail {

/// Lets others run, who may free some memory. No spin lock may be held. The scheduler defines it.
[[gnu::cold]] void pause_for_memory() noexcept;

/// Calls `fn` until it no longer throws `std::bad_alloc`.
template <class F>
decltype(auto) insist(F fn) {
  for (;; pause_for_memory()) {
    try {
      return fn();
    } catch (const std::bad_alloc&) {
    }
  }
}

}  // namespace twill::detail
