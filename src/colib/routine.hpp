#pragma once

#include <co_routine_inner.h>

#include <cstdint>
#include <memory>

#include <twill/coroutine.hpp>

#include "colib/routine_data.hpp"
#include "colib/routine_wait.hpp"
#include "coroutine/record.hpp"

namespace twill::detail::colib {

/// What a `stCoRoutine_t*` points to: one of twill's coroutines with libco's trimmings, or a thread's handle.
struct routine : stCoRoutine_t {
  routine() noexcept : stCoRoutine_t{} {}

  /// Throws std::bad_alloc.
  routine_data& data() {
    if (data_if_any == nullptr) data_if_any = std::make_unique<routine_data>();
    return *data_if_any;
  }

  coroutine_state* state = nullptr;  ///< Null in a thread's handle.
  std::uint64_t thread_id = 0;       ///< That of its maker's thread_env; 0 in a thread's handle.
  routine_wait wait{*this};
  coroutine_options options;
  std::unique_ptr<routine_data> data_if_any;
};

// The thread's chain of running coroutines says which routine is running. A fiber takes that chain with it,
// so one that parks inside a routine leaves nothing stale behind.

/// The innermost running routine, or null.
inline routine* running_routine() noexcept {
  for (coroutine_state* each = this_thread().coroutine; each != nullptr; each = each->parent) {
    if (void* const found = record_of(*each).wrapper) return static_cast<routine*>(found);
  }
  return nullptr;
}

/// The same, unless the caller is in another kind of coroutine inside it, and so cannot suspend it.
inline routine* suspendable_routine() noexcept {
  coroutine_state* const innermost = this_thread().coroutine;
  return innermost != nullptr ? static_cast<routine*>(record_of(*innermost).wrapper) : nullptr;
}

/// The running routine if its hook flag is on, or null.
inline routine* hooked_routine() noexcept {
  routine* const self = running_routine();
  return self != nullptr && self->cEnableSysHook != 0 ? self : nullptr;
}

/// The next of the pool's stacks, in rotation.
shared_stack& next_stack(stShareStack_t& pool) noexcept;

}  // namespace twill::detail::colib
