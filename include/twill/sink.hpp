#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <type_traits>
#include <utility>

#include <twill/coroutine.hpp>
#include <twill/detail/base/error.hpp>
#include <twill/detail/coroutine/value_slot.hpp>

namespace twill {

/// A coroutine that consumes values: its function reads, as a range, what others push in.
///
///     twill::sink<int> printer([](auto& values) { for (int n : values) use(n); });
///     printer(7);
///
/// `T` may be move-only, or an lvalue reference, in which case nothing is copied. All that `coroutine`
/// says of waits and threads holds here.
template <class T>
class sink {
  static_assert(std::is_object_v<T> || std::is_lvalue_reference_v<T>,
                "twill: a sink takes objects or lvalue references");

  struct mailbox {
    detail::value_slot<T> slot;
    bool closed = false;
  };

 public:
  /// What the sink's function is given: a `std::ranges::input_range` that ends when the sink is closed.
  /// Only that function may use it.
  class range {
   public:
    /// An input iterator.
    class iterator {
     public:
      using iterator_concept = std::input_iterator_tag;
      using value_type = std::remove_cvref_t<T>;
      using difference_type = std::ptrdiff_t;

      iterator() = default;

      /// The current value, which may be moved from. It lasts until the next increment.
      T& operator*() const noexcept { return inbox_->slot.get(); }
      std::add_pointer_t<T> operator->() const noexcept { return __builtin_addressof(**this); }

      /// Suspends the function until the next value is pushed or the sink is closed.
      [[gnu::always_inline]] iterator& operator++() {
        inbox_->slot.clear();
        if (!inbox_->closed) detail::yield_coroutine(state_);
        return *this;
      }
      void operator++(int) { ++*this; }

      bool operator==(std::default_sentinel_t) const noexcept { return !inbox_->slot.full(); }

     private:
      friend class range;

      iterator(detail::coroutine_state* state, mailbox* inbox) noexcept : state_(state), inbox_(inbox) {}

      detail::coroutine_state* state_ = nullptr;
      mailbox* inbox_ = nullptr;
    };

    /// An iterator at the current value.
    iterator begin() const noexcept { return {state_, inbox_}; }

    /// What an iterator equals once the sink is closed.
    std::default_sentinel_t end() const noexcept { return {}; }

   private:
    template <class, class, class>
    friend class detail::function_body;

    range(detail::coroutine_state* state, mailbox& inbox) noexcept : state_(state), inbox_(&inbox) {}

    detail::coroutine_state* state_;
    mailbox* inbox_;
  };

  /// Makes a sink that will call `fn(range&)` at the first push, or at `close` if there is none. Throws
  /// as `coroutine`'s constructor does.
  template <std::invocable<range&> F>
  sink(coroutine_options options, F fn) : owner_(options, std::move(fn)) {}

  /// The same, with default options.
  template <std::invocable<range&> F>
  explicit sink(F fn) : sink(coroutine_options{}, std::move(fn)) {}

  sink(sink&&) noexcept = default;

  /// Ends the old sink as the destructor would.
  sink& operator=(sink&& other) noexcept {
    sink old{std::move(other)};
    std::swap(owner_, old.owner_);
    return *this;
  }

  /// Closes the sink. An exception from its function is printed; call `close` first to catch it.
  ~sink() {
    try {
      close();
    } catch (...) {
      detail::print_lost_exception("a sink that was being destroyed");
    }
  }

  /// Runs the function with `value`, until it asks for the next (true) or ends (false). Rethrows what
  /// escaped it.
  ///
  /// Throws `std::logic_error`, leaving `value` untouched, if the function has ended or is running.
  [[gnu::always_inline]] bool operator()(T&& value) {
    vacant_slot().put(std::forward<T>(value));
    return detail::resume_coroutine(owner_.state());
  }

  /// The same, with a copy of `value`.
  [[gnu::always_inline]] bool operator()(const T& value)
    requires detail::sent_by_copy<T>
  {
    vacant_slot().put(value);
    return detail::resume_coroutine(owner_.state());
  }

  /// Ends the range, runs the function to its end, and rethrows what escaped it. Does nothing if it has
  /// ended already; throws `std::logic_error` if it is running.
  void close() {
    if (done()) return;
    if (detail::is_running(*owner_.state())) detail::throw_logic_error("cannot close a sink that is running");
    owner_.mailbox()->slot.clear();
    owner_.mailbox()->closed = true;
    detail::resume_slow(owner_.state());
  }

  /// True once its function has ended, or if it was moved from.
  [[nodiscard]] bool done() const noexcept { return owner_.done(); }

 private:
  detail::value_slot<T>& vacant_slot() {
    if (done())
      detail::throw_logic_error("cannot push into a sink that has finished, or was closed or moved from");
    if (detail::is_running(*owner_.state()))
      detail::throw_logic_error("cannot push into a sink that is running");
    return owner_.mailbox()->slot;
  }

  detail::coroutine_owner<range, mailbox> owner_;
};

}  // namespace twill
