#pragma once

#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace twill::detail {

/// Room for what a call returns: a value, a reference or nothing. Its user tracks whether it is filled.
template <class T>
struct result_slot {
  static constexpr bool trivial = std::is_trivially_destructible_v<T>;

  result_slot() noexcept {}  // NOLINT(modernize-use-equals-default): the union would delete it.
  result_slot(const result_slot&) = delete;
  result_slot& operator=(const result_slot&) = delete;
  ~result_slot() {}  // NOLINT(modernize-use-equals-default)

  template <class Call>
  void fill(Call&& call) {
    ::new (static_cast<void*>(std::addressof(value))) T(std::forward<Call>(call)());
  }
  T take() { return std::move(value); }
  void destroy() noexcept { value.~T(); }

  union {
    std::remove_cv_t<T> value;
  };
};

template <class T>
  requires std::is_reference_v<T>
struct result_slot<T> {
  static constexpr bool trivial = true;

  template <class Call>
  void fill(Call&& call) {
    T result = std::forward<Call>(call)();
    address = std::addressof(result);
  }
  T take() { return static_cast<T>(*address); }
  void destroy() noexcept {}

  std::remove_reference_t<T>* address = nullptr;
};

template <>
struct result_slot<void> {
  static constexpr bool trivial = true;

  template <class Call>
  void fill(Call&& call) {
    std::forward<Call>(call)();
  }
  void take() {}
  void destroy() noexcept {}
};

}  // namespace twill::detail
