// How a coroutine that is not twill's awaits a task.
#pragma once

#include <coroutine>
#include <exception>
#include <utility>

#include <twill/detail/task/launch.hpp>

namespace twill::detail {

/// Spawns the task, and at its end resumes the guest in its place.
template <class T>
class guest_awaiter {
 public:
  explicit guest_awaiter(owned_frame<T> callee) noexcept : callee_(std::move(callee)) {}

  static bool await_ready() noexcept { return false; }
  void await_suspend(std::coroutine_handle<> guest) { start_fiber(nullptr, nullptr, true, host(guest)); }
  T await_resume() { return callee_->take(); }

 private:
  later_task<void, T> host(std::coroutine_handle<> guest) {
    co_await frame_call(*callee_);
    guest.resume();
  }

  owned_frame<T> callee_;
};

}  // namespace twill::detail
