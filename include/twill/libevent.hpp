#pragma once

#include <twill/embedded_runtime.hpp>

struct event_base;

/// Fibers inside a libevent loop. Link `twill::libevent`.
namespace twill::libevent {

/// Makes `base` run the fibers whenever they have work, as one persistent event with no timeout. So
/// `event_base_dispatch` does not run out of events until `detach`.
///
/// Call it on the loop's thread, or before the loop starts. The base and the runtime may be destroyed in
/// either order. Throws `std::logic_error` if the runtime is attached already, `std::invalid_argument` for a
/// null base, and `std::system_error` if libevent refuses.
void attach(event_base* base, embedded_runtime& fibers);

/// Takes the runtime out of its loop, if it is in one. Its fibers stay as they are. Call it on the loop's
/// thread, in a fiber too, or after the loop has ended. A forked child calls it after `event_reinit`.
void detach(embedded_runtime& fibers);

}  // namespace twill::libevent
