#pragma once

#include <optional>
#include <type_traits>
#include <utility>

namespace twill::detail {

/// Holds the value in transit between a coroutine and its resumer. A pointer to the sender's own would
/// not do, since that may be on a shared stack. For a reference type it holds the address.
template <class T>
class value_slot {
 public:
  template <class Value>
  void put(Value&& value) {
    if constexpr (std::is_reference_v<T>) {
      stored_ = __builtin_addressof(value);
    } else {
      stored_.emplace(std::forward<Value>(value));
    }
  }

  T& get() noexcept { return *stored_; }
  bool full() const noexcept { return static_cast<bool>(stored_); }

  void clear() noexcept {
    if constexpr (std::is_reference_v<T>) {
      stored_ = nullptr;
    } else {
      stored_.reset();
    }
  }

 private:
  using object = std::remove_reference_t<T>;

  std::conditional_t<std::is_reference_v<T>, object*, std::optional<std::remove_cv_t<object>>> stored_{};
};

/// Whether a `T` can be sent by copying, beside moving.
template <class T>
concept sent_by_copy = !std::is_reference_v<T> && std::is_copy_constructible_v<T>;

}  // namespace twill::detail
