#pragma once

#include <cstddef>

namespace twill {

namespace detail {
class shared_stack_state;
}

/// One stack on which many coroutines take turns; give its address in `coroutine_options::stack`.
///
/// When a coroutine needs the stack, the frames of the last one to use it are copied to the heap, and
/// they are copied back before that one runs again. A suspended coroutine so costs only the bytes it
/// was using, but nobody else may touch its locals: their addresses hold somebody else's.
///
/// The stack belongs to one fiber or thread from a `resume` until that call returns, waits included.
/// Meanwhile a `resume` of any of its coroutines from elsewhere throws `std::logic_error`.
class shared_stack {
 public:
  /// Throws `std::invalid_argument` unless `bytes` is between 4 KiB and 1 GiB, and `std::system_error`
  /// if the system has no room for it.
  explicit shared_stack(std::size_t bytes = std::size_t{1} << 20);

  /// Moving does not disturb the coroutines that use the stack.
  shared_stack(shared_stack&& other) noexcept;
  shared_stack& operator=(shared_stack&& other) noexcept;

  /// The memory lasts until the last coroutine that uses it is destroyed too.
  ~shared_stack();

  /// The bytes that a coroutine may use: at least what was asked for, or 0 once moved from.
  [[nodiscard]] std::size_t size() const noexcept;

 private:
  friend class detail::shared_stack_state;

  detail::shared_stack_state* state_;
};

}  // namespace twill
