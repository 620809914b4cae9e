#pragma once

#include <cstdint>

#include "role.hpp"

namespace soak {

/// Sees a role to its end in one fiber or task after another, of any kind and on any of the runtimes. If the
/// round has cancellation, it cancels most of them.
void supervise(role& part, runtime_list runtimes, dice choices);

/// Sees a role to its end on the calling thread.
void perform_on_thread(role& part, dice choices);

/// The steps that all roles have taken to their end.
std::uint64_t steps_taken() noexcept;

}  // namespace soak
