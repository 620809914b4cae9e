// A task's coroutine frames, and the loop that runs them.
//
// The frames of one task form a chain, from the one that runs up to the root. No frame resumes another: each
// notes in its promise why it suspended, and returns to drive(), which picks the next. So the stack stays
// flat at every level of optimisation, however deep or long the awaits are.
//
// Only the task itself changes its frames' promises. Wakers reach just the operation that it waits for.
#pragma once

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <source_location>
#include <type_traits>
#include <utility>

#include <twill/detail/base/block_pool.hpp>
#include <twill/detail/scheduler/fiber_record.hpp>
#include <twill/detail/scheduler/result_slot.hpp>

namespace twill::detail {

/// The base of promises whose frames come from the calling thread's pool.
struct pooled_frame {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the pool needs the size.
  static void* operator new(std::size_t size) { return allocate_block(size); }
  static void operator delete(void* frame, std::size_t size) noexcept { free_block(frame, size); }
};

/// A wait that a frame is suspended in.
class task_wait {
 public:
  /// Follows each resume() of the waiter. False if it has to suspend again.
  virtual bool wake() noexcept = 0;

 protected:
  ~task_wait() = default;
};

/// Why a frame last suspended.
enum class task_stage : std::uint8_t {
  unstarted,
  calling,
  waiting,
  yielding,
  returned,
  failed,
};

/// The part of a task's promise that does not depend on its result.
struct task_frame {
  task_frame() noexcept : callee(nullptr) {}
  task_frame(const task_frame&) = delete;
  task_frame& operator=(const task_frame&) = delete;
  ~task_frame() {
    if (stage == task_stage::failed) error.~exception_ptr();
  }

  std::coroutine_handle<> handle() noexcept {
    return std::coroutine_handle<>::from_address(reinterpret_cast<std::byte*>(this) - offset);
  }

  /// The address of the coroutine's body, for a symboliser. Compilers keep it in the frame's first word. Null
  /// once the coroutine has ended.
  const void* code() const noexcept {
    return *reinterpret_cast<const void* const*>(reinterpret_cast<const std::byte*>(this) - offset);
  }

  void call(task_frame& other, std::source_location where) noexcept {
    location = where;
    other.caller = this;
    callee = &other;
    stage = task_stage::calling;
  }

  void wait_in(task_wait& pending, std::source_location where) noexcept {
    location = where;
    wait = &pending;
    stage = task_stage::waiting;
  }

  void yield(std::source_location where) noexcept {
    location = where;
    stage = task_stage::yielding;
  }

  /// Keeps the exception being handled.
  void fail() noexcept;

  /// Throws what ended a frame that has not `returned`.
  [[noreturn]] void throw_failure() const;

  std::source_location location;  // Of the co_await that last suspended it. Before the first, its line is 0.
  task_frame* caller = nullptr;
  union {  // By `stage`.
    task_frame* callee;
    task_wait* wait;
    std::exception_ptr error;
  };
  int error_number = 0;      // The task's errno, while it has no stack.
  std::uint16_t offset = 0;  // From the start of the coroutine's frame. Smaller than a handle.
  task_stage stage = task_stage::unstarted;
};

/// A frame with the room for its result.
template <class T>
struct result_frame : task_frame {
  ~result_frame() {
    if (stage == task_stage::returned) result.destroy();
  }

  void unhandled_exception() noexcept {
    if (stage == task_stage::returned) result.destroy();  // A local's destructor threw.
    fail();
  }

  T take() {
    if (stage != task_stage::returned) [[unlikely]]
      throw_failure();
    return result.take();
  }

  [[no_unique_address]] result_slot<T> result;
};

struct frame_destroyer {
  void operator()(task_frame* frame) const noexcept { frame->handle().destroy(); }
};

template <class T>
using owned_frame = std::unique_ptr<result_frame<T>, frame_destroyer>;

/// Runs `root` to its end as part of the calling fiber or thread, which parks or blocks for its waits.
void run_in_caller(task_frame& root) noexcept;

/// Runs the task whose record is `self` from the frame `at`, which it keeps up to date. Returns true once the
/// root has ended and is `at`, or false when the task can do without its stack.
bool run_stackless(fiber_record& self, task_frame*& at) noexcept;

/// The body of every record that is `stackless`.
struct task_body : fiber_body {
  const task_frame* (*innermost)(fiber_record&) noexcept;
  std::size_t innermost_offset;  ///< Where that is kept in the record's frame, for a debugger.
};

/// The start of a spawned task's chain of awaits, which goes on through `caller` to the root. Null for a
/// fiber, and for a task that is not under way. The task must not be running, nor able to: pause its runtime.
///
/// A task that is parked in a blocking call has a stack as well, which continues from its innermost frame.
/// Tasks under `await` belong to that call and are not in the chain.
inline const task_frame* innermost_frame(fiber_record& record) noexcept {
  if (record.kind == waiter_kind::thread || !record.body->stackless) return nullptr;
  return static_cast<const task_body*>(record.body)->innermost(record);
}

[[noreturn, gnu::cold]] void throw_empty_task();

}  // namespace twill::detail
