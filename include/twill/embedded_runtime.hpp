#pragma once

#include <twill/runtime.hpp>

namespace twill {
namespace detail {
struct embedded_access;
}

/// Runs fibers on its caller's thread, inside somebody else's event loop. The loop watches `poll_fd()`, and
/// calls `run_ready()` whenever that is readable.
///
/// The first thread to run its fibers is *the loop's thread* for good. Any thread or fiber may spawn, and may
/// wake the fibers. While the loop's thread joins one of them or destroys its handle, it runs fibers instead
/// of blocking; any other wait on that thread, outside a fiber, stops them all.
class embedded_runtime : private runtime {
 public:
  /// There is one worker and no spare, so `workers` above 1 and `bind_to_cpus` are `std::invalid_argument`.
  /// Throws `std::system_error` if the system refuses a descriptor, or the thread that trims memory.
  explicit embedded_runtime(runtime_options options = {});

  /// Cancels the fibers that are left, and runs them until they have unwound. It closes `poll_fd()`.
  ~embedded_runtime();

  /// As `runtime`'s.
  using runtime::io;
  using runtime::observe;
  using runtime::run;
  using runtime::spawn;
  using runtime::stats;

  /// Readable while there is work: a fiber is ready, a timer is due, or a descriptor has an event. Watch it
  /// level-triggered, and neither read nor close it.
  int poll_fd() const;

  /// Runs fibers until none is ready, or for about a `time_slice`, after which `poll_fd()` stays readable.
  /// Never waits. Throws `std::logic_error` in a fiber, and on any thread but the loop's.
  void run_ready();

 private:
  friend struct detail::embedded_access;
};

}  // namespace twill
