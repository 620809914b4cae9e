// The options of the fibers, tasks and runtimes that the soak makes.
#include <iostream>

#include "failure.hpp"
#include "role.hpp"

namespace soak {
namespace {

twill::io_backend ring_if_allowed() {
  static const twill::io_backend backend = [] {
    try {
      return twill::runtime({.workers = 1, .io = twill::io_backend::io_uring}).io();
    } catch (const std::system_error& error) {
      std::cout << "soak: going on with epoll alone. " << error.what() << '\n';
      return twill::io_backend::epoll;
    }
  }();
  return backend;
}

}  // namespace

twill::fiber_options any_task_options(dice& choices) {
  twill::fiber_options options;
  if (choices.one_in(3)) options.priority = choices.pick({0, 1, 50, twill::background});
  options.pinned = choices.one_in(8);
  if (choices.one_in(16)) options.worker = 0;  // The only one that `set_workers` never removes.
  return options;
}

twill::fiber_options any_fiber_options(dice& choices) {
  twill::fiber_options options = any_task_options(choices);
  options.shared_stack = choices.one_in(3);
  if (!options.shared_stack && choices.one_in(4)) options.stack_size = (192 + 64 * choices.below(8)) << 10;
  // A sanitizer's allocator is in the executable, and twill then refuses to preempt.
  options.preemptible = choices.one_in(6) && TWILL_ASAN + TWILL_TSAN == 0;
  return options;
}

twill::runtime_options any_runtime_options(dice& choices) {
  return {.workers = choices.pick({1U, 2U, 2U, 3U, 8U}),
          .spare_threads = choices.pick({0U, 1U, 8U}),
          .time_slice = std::chrono::microseconds(choices.pick({200, 1000, 10'000})),
          .io = choices.pick({twill::io_backend::automatic, twill::io_backend::epoll, ring_if_allowed()}),
          .on_unhandled =
              [](const twill::fiber_info&, std::exception_ptr error) {
                try {
                  std::rethrow_exception(error);
                } catch (...) {
                  excuse_shortage();
                }
              },
          .on_deadlock = [](const twill::deadlock_report&) { fail("twill reports a deadlock"); }};
}

}  // namespace soak
