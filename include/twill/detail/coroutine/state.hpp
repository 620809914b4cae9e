#pragma once

#include <twill/detail/base/thread_state.hpp>
#include <twill/detail/context/context.hpp>

namespace twill::detail {

struct coroutine_state {
  coroutine_state* parent;  ///< While running: the coroutine that resumed this one, or null.
  context other;            ///< The side that is not running: the coroutine, or its resumer.
};

/// The stack pointer at which the fiber or thread left its own stack to run the chain of coroutines
/// that ends in `innermost`, which must not be null.
inline void* outermost_resumer_sp(const coroutine_state* innermost) noexcept {
  while (innermost->parent != nullptr) innermost = innermost->parent;
  return innermost->other.sp;
}

}  // namespace twill::detail
