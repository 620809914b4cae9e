#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include <twill/detail/sync/channel_state.hpp>
#include <twill/detail/sync/value_shelter.hpp>
#include <twill/detail/wait/wait.hpp>

namespace twill::detail {

inline constexpr wait_kind send_kind{.name = "channel send", .policy = cancel_policy::when_blocked};
inline constexpr wait_kind recv_kind{.name = "channel recv"};

/// Offers a value that stays where it is until it is taken.
template <class T>
class send_operation : sender_node {
 public:
  send_operation(channel_state<T>& state, T& offered) noexcept : state_(state) {
    value = std::addressof(offered);
  }
  send_operation(const send_operation&) = delete;
  send_operation& operator=(const send_operation&) = delete;

  /// A fiber on a shared stack must call this before it enlists.
  void take_shelter(value_shelter& shelter) {
    sheltered_ = &shelter.keep(*static_cast<T*>(value));
    value = sheltered_->value;
  }

  wait_reason reason() const noexcept { return {&send_kind, &state_}; }

  bool attempt() {
    const send_status status = state_.try_send(*static_cast<T*>(value));
    if (status == send_status::full) return false;
    result = status == send_status::sent ? handover::done : handover::closed;
    return complete(0);
  }

  bool enlist(waiter& self, case_index as_case) noexcept {
    return state_.enlist_sender(*this, self, as_case);
  }
  void withdraw() noexcept { state_.withdraw_sender(*this); }

  bool complete(case_index) {
    if (failure) [[unlikely]]
      std::rethrow_exception(failure);
    if (sheltered_ != nullptr) sheltered_->taken = outcome();
    return true;
  }

  /// Whether the value was sent.
  bool outcome() const noexcept { return result == handover::done; }

 private:
  channel_state<T>& state_;
  value_shelter::place* sheltered_ = nullptr;
};

template <class T>
struct copy_to_send {
  T copy;
};

/// Offers a copy, which it holds itself.
template <class T>
class send_copy_operation : copy_to_send<T>, public send_operation<T> {
 public:
  send_copy_operation(channel_state<T>& state, const T& original)
      : copy_to_send<T>{T(original)}, send_operation<T>(state, this->copy) {}

  static void take_shelter(value_shelter&) noexcept {}
};

template <class T>
class recv_operation : channel_node {
 public:
  /// The value goes straight to `into`, which must be empty and on no shared stack; or with null to
  /// outcome().
  explicit recv_operation(channel_state<T>& state, std::optional<T>* into = nullptr) noexcept
      : state_(state) {
    value = into != nullptr ? into : &received_;
  }
  recv_operation(const recv_operation&) = delete;
  recv_operation& operator=(const recv_operation&) = delete;

  wait_reason reason() const noexcept { return {&recv_kind, &state_}; }
  bool attempt() { return state_.try_recv(*static_cast<std::optional<T>*>(value)); }
  bool enlist(waiter& self, case_index as_case) noexcept {
    return state_.enlist_receiver(*this, self, as_case);
  }
  void withdraw() noexcept { state_.withdraw_receiver(*this); }
  bool complete(case_index) const noexcept { return result != handover::none; }

  std::optional<T>&& outcome() noexcept { return std::move(received_); }

 private:
  channel_state<T>& state_;
  std::optional<T> received_;
};

// The blocking fronts. Each tries inline, and builds its operation only if it has to park.

template <class T>
[[gnu::noinline]] send_status park_to_send(channel_state<T>& state, T& value, clock::time_point deadline) {
  value_shelter shelter;
  const off_stack<send_operation<T>> operation(state, value);
  if (on_shared_stack()) operation->take_shelter(shelter);
  if (!took_effect(park_on(current_waiter(), *operation, deadline))) return send_status::full;
  return operation->outcome() ? send_status::sent : send_status::closed;
}

template <class T>
[[gnu::always_inline]] inline send_status blocking_send(channel_state<T>& state, T& value,
                                                        clock::time_point deadline) {
  checkpoint();
  const send_status status = state.try_send(value);
  return status != send_status::full ? status : park_to_send(state, value, deadline);
}

template <class T>
[[gnu::noinline]] void park_to_recv(channel_state<T>& state, std::optional<T>& into,
                                    clock::time_point deadline) {
  const off_stack<recv_operation<T>> operation(state, on_shared_stack() ? nullptr : &into);
  took_effect(park_on(current_waiter(), *operation, deadline));
  if (std::optional<T>&& held_back = operation->outcome()) into.emplace(std::move(*held_back));
}

template <class T>
[[gnu::always_inline]] inline void blocking_recv(channel_state<T>& state, std::optional<T>& into,
                                                 clock::time_point deadline) {
  checkpoint();
  throw_if_interrupted(current_waiter());
  if (!state.try_recv(into)) park_to_recv(state, into, deadline);
}

}  // namespace twill::detail
