#pragma once

#include <cstdint>

#include "colib/event_loop.hpp"
#include "colib/routine.hpp"
#include "colib/thread_owned.hpp"

struct stCoEpoll_t final : twill::detail::colib::event_loop {};

/// A thread's state. While it exists, the thread's hooked calls go to colib's host.
struct stCoRoutineEnv_t {
  stCoRoutineEnv_t() noexcept;
  ~stCoRoutineEnv_t();

  const std::uint64_t id;  ///< Never 0 and never reused, since a coroutine may outlive its thread.
  twill::detail::colib::routine handle;
  stCoEpoll_t loop;
};

namespace twill::detail::colib {

using thread_env = thread_owned<stCoRoutineEnv_t>;

/// The loop in which `self`, the running routine, may wait.
event_loop& loop_for(const routine& self) noexcept;

}  // namespace twill::detail::colib
