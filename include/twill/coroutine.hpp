#pragma once

#include <concepts>
#include <cstddef>
#include <utility>

#include <twill/detail/coroutine/owner.hpp>
#include <twill/shared_stack.hpp>

namespace twill {

/// How a `coroutine`, `generator` or `sink` is set up.
struct coroutine_options {
  /// The size of its own stack, from 4 KiB to 1 GiB. Only the pages it touches take memory.
  std::size_t stack_size = std::size_t{256} << 10;

  /// If set, it runs on this stack instead, and `stack_size` is ignored.
  shared_stack* stack = nullptr;

  /// If true, it has its own rounding mode and other floating-point controls, which start as its
  /// creator's. Otherwise it shares its resumer's, and switches faster.
  bool own_fp_state = false;
};

/// What a coroutine's function is given to suspend itself with. It is valid until that function ends.
class yielder {
 public:
  /// Returns control to whoever called `resume`, and itself returns at the next `resume`.
  ///
  /// If the coroutine is destroyed instead, this throws an exception of a private type, to unwind it.
  /// Throws `std::logic_error` unless called by its own coroutine.
  [[gnu::always_inline]] void operator()() const { detail::yield_coroutine(state_); }

 private:
  template <class, class, class>
  friend class detail::function_body;

  yielder(detail::coroutine_state* state, detail::no_mailbox) noexcept : state_(state) {}

  detail::coroutine_state* state_;
};

namespace detail {
template <class F>
concept coroutine_function = std::invocable<F&, yielder&> || std::invocable<F&>;
}

/// A function with a stack of its own, which runs only while somebody is resuming it. It needs no
/// runtime and starts no thread.
///
///     twill::coroutine counter([](twill::yielder& yield) {
///       for (int n = 0; n < 3; ++n) { std::cout << n; yield(); }
///     });
///     while (counter.resume()) std::cout << ' ';
///
/// It has its own exceptions in flight, and shares its resumer's `errno`. Coroutines may resume others,
/// to any depth. A wait inside one parks the fiber, or blocks the thread, that is resuming it. Any fiber
/// or thread may use a coroutine, one at a time.
class coroutine {
 public:
  /// Makes a coroutine that will call `fn(yielder&)` or `fn()` at the first `resume`. `fn` is destroyed
  /// when that call ends.
  ///
  /// Throws `std::invalid_argument` for a bad option, and `std::system_error` if the system has no room
  /// for a stack.
  template <detail::coroutine_function F>
  coroutine(coroutine_options options, F fn) : owner_(options, std::move(fn)) {}

  /// The same, with default options.
  template <detail::coroutine_function F>
  explicit coroutine(F fn) : coroutine(coroutine_options{}, std::move(fn)) {}

  /// A coroutine may be moved at any time, even while it runs. Assigning destroys the old one.
  coroutine(coroutine&&) noexcept = default;
  coroutine& operator=(coroutine&&) noexcept = default;

  /// Unwinds the coroutine if it is suspended: its yield throws, and so does every later one. Destroying
  /// a coroutine that is running aborts the program.
  ~coroutine() = default;

  /// Runs the coroutine until it yields (true) or finishes (false). Rethrows what escaped its function,
  /// which finishes it too.
  ///
  /// Throws `std::logic_error` if it has finished, is running or was moved from, or if another fiber or
  /// thread is using its shared stack.
  [[gnu::always_inline]] bool resume() { return detail::resume_coroutine(owner_.state()); }

  /// True once its function has ended, or if it was moved from.
  [[nodiscard]] bool done() const noexcept { return owner_.done(); }

 private:
  detail::coroutine_owner<yielder, detail::no_mailbox> owner_;
};

namespace this_coroutine {

/// Yields the innermost running coroutine, from any depth of calls, as its `yielder` would.
///
/// Throws `std::logic_error` outside a coroutine, and directly inside a generator or a sink, which
/// suspend only to pass a value.
void yield();

}  // namespace this_coroutine
}  // namespace twill
