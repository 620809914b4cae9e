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

/// A coroutine that produces values, seen as a `std::ranges::input_range`.
///
///     twill::generator<int> numbers([](auto& yield) { for (int i = 0; i < 3; ++i) yield(i); });
///     for (int n : numbers) use(n);
///
/// Its function may yield from any depth of calls. `T` may be move-only, or an lvalue reference, in
/// which case nothing is copied. All that `coroutine` says of waits, threads and destruction holds here.
template <class T>
class generator {
  static_assert(std::is_object_v<T> || std::is_lvalue_reference_v<T>,
                "twill: a generator yields objects or lvalue references");

 public:
  /// What the generator's function is given to produce values with. It is valid until that ends.
  class yielder {
   public:
    /// Hands `value` to the consumer, and returns when it asks for the next. Throws as
    /// `twill::yielder` does.
    [[gnu::always_inline]] void operator()(T&& value) const {
      slot_->put(std::forward<T>(value));
      detail::yield_coroutine(state_);
    }

    /// The same, with a copy of `value`.
    [[gnu::always_inline]] void operator()(const T& value) const
      requires detail::sent_by_copy<T>
    {
      slot_->put(value);
      detail::yield_coroutine(state_);
    }

   private:
    template <class, class, class>
    friend class detail::function_body;

    yielder(detail::coroutine_state* state, detail::value_slot<T>& slot) noexcept
        : state_(state), slot_(&slot) {}

    detail::coroutine_state* state_;
    detail::value_slot<T>* slot_;
  };

  /// An input iterator. It stays valid if the generator is moved.
  class iterator {
   public:
    using iterator_concept = std::input_iterator_tag;
    using value_type = std::remove_cvref_t<T>;
    using difference_type = std::ptrdiff_t;

    iterator() = default;

    /// The current value, which may be moved from. It lasts until the next increment.
    T& operator*() const noexcept { return slot_->get(); }
    std::add_pointer_t<T> operator->() const noexcept { return __builtin_addressof(**this); }

    /// Runs the generator to its next value or its end. Throws as `coroutine::resume` does.
    [[gnu::always_inline]] iterator& operator++() {
      detail::resume_coroutine(state_);
      return *this;
    }
    void operator++(int) { ++*this; }

    bool operator==(std::default_sentinel_t) const noexcept {
      return state_->phase == detail::coroutine_phase::finished;
    }

   private:
    friend class generator;

    iterator(detail::coroutine_state* state, detail::value_slot<T>* slot) noexcept
        : state_(state), slot_(slot) {}

    detail::coroutine_state* state_ = nullptr;
    detail::value_slot<T>* slot_ = nullptr;
  };

  /// Makes a generator that will call `fn(yielder&)` at the first `begin`. Throws as `coroutine`'s
  /// constructor does.
  template <std::invocable<yielder&> F>
  generator(coroutine_options options, F fn) : owner_(options, std::move(fn)) {}

  /// The same, with default options.
  template <std::invocable<yielder&> F>
  explicit generator(F fn) : generator(coroutine_options{}, std::move(fn)) {}

  /// The first call runs the generator to its first value, and throws as `coroutine::resume` does. A
  /// later one carries on from the current value.
  iterator begin() {
    detail::coroutine_state* state = owner_.state();
    if (state == nullptr) detail::throw_logic_error("cannot iterate over a generator that was moved from");
    if (detail::is_running(*state))
      detail::throw_logic_error("cannot iterate over a generator that is running");
    if (state->phase == detail::coroutine_phase::unstarted) detail::resume_slow(state);
    return {state, owner_.mailbox()};
  }

  /// What an iterator equals once the function has ended.
  std::default_sentinel_t end() const noexcept { return {}; }

  /// True once its function has ended, or if it was moved from.
  [[nodiscard]] bool done() const noexcept { return owner_.done(); }

 private:
  detail::coroutine_owner<yielder, detail::value_slot<T>> owner_;
};

}  // namespace twill
