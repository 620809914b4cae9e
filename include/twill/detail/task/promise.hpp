#pragma once

#include <concepts>
#include <coroutine>
#include <type_traits>
#include <utility>

#include <twill/detail/task/foreign.hpp>

namespace twill::detail {

struct task_access {
  template <class T>
  static task<T> make(result_frame<T>& frame) noexcept {
    return task<T>(frame);
  }

  /// Empties `source`. Throws std::logic_error if it was empty.
  template <class T>
  static owned_frame<T> take(task<T>& source) {
    if (source.frame_ == nullptr) [[unlikely]]
      throw_empty_task();
    return std::move(source.frame_);
  }
};

/// What `co_return` does.
template <class T>
struct returning_frame : result_frame<T> {
  template <std::convertible_to<T> U = T>
  void return_value(U&& value) {
    this->result.fill([&]() -> T { return std::forward<U>(value); });
    this->stage = task_stage::returned;
  }
};

template <class T>
  requires std::is_reference_v<T>
struct returning_frame<T> : result_frame<T> {
  void return_value(T value) noexcept {
    this->result.address = std::addressof(value);
    this->stage = task_stage::returned;
  }
};

template <>
struct returning_frame<void> : result_frame<void> {
  void return_void() noexcept { stage = task_stage::returned; }
};

/// What `co_await` does. Each awaiter is returned by value, which every compiler builds in place.
struct awaiting_frame {
  template <class T>
  static task_awaiter<T> await_transform(task<T>& callee) {
    return task_awaiter<T>(task_access::take(callee));
  }
  template <class T>
  static task_awaiter<T> await_transform(task<T>&& callee) {
    return await_transform(callee);
  }

  template <class Make, class Finish, class Timing>
  static call_awaiter<std::invoke_result_t<Make&>, Finish> await_transform(
      async_call<Make, Finish, Timing>& call) {
    return call_awaiter<std::invoke_result_t<Make&>, Finish>(call);
  }
  template <class Make, class Finish, class Timing>
  static auto await_transform(async_call<Make, Finish, Timing>&& call) {
    return await_transform(call);
  }

  static frame_call await_transform(frame_call call) noexcept { return call; }
  static yield_awaiter await_transform(yield_call) noexcept { return {}; }

  template <class Timing>
  static sleep_awaiter await_transform(sleep_call<Timing> call) {
    return sleep_awaiter(call.timing());
  }

  template <foreign_awaitable Awaitable>
  static foreign_awaiter<Awaitable> await_transform(Awaitable&& awaitable) {
    return foreign_awaiter<Awaitable>(std::forward<Awaitable>(awaitable));
  }
};

template <class T>
struct task_promise final : returning_frame<T>, awaiting_frame {
  // So that it is no aggregate, whose bases the coroutine's arguments would initialise.
  task_promise() = default;

  // NOLINTNEXTLINE(misc-new-delete-overloads): the pool needs the size.
  static void* operator new(std::size_t size) { return allocate_aligned(size, alignof(task_promise)); }
  static void operator delete(void* frame, std::size_t size) noexcept {
    free_aligned(frame, size, alignof(task_promise));
  }

  task<T> get_return_object() noexcept {
    const void* const start = std::coroutine_handle<task_promise>::from_promise(*this).address();
    const task_frame* const base = this;
    this->offset = static_cast<std::uint16_t>(reinterpret_cast<const std::byte*>(base) -
                                              static_cast<const std::byte*>(start));
    return task_access::make<T>(*this);
  }

  static std::suspend_always initial_suspend() noexcept { return {}; }
  static std::suspend_always final_suspend() noexcept { return {}; }
};

/// A task that awaits `awaitable`, which it holds by value unless `Awaitable` is a reference.
template <class T, class Awaitable>
task<T> task_awaiting(Awaitable awaitable) {
  co_return co_await std::forward<Awaitable>(awaitable);
}

}  // namespace twill::detail
