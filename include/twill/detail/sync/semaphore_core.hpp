#pragma once

#include <cstddef>
#include <cstdint>

#include <twill/clock.hpp>
#include <twill/detail/wait/wait_queue.hpp>

namespace twill::detail {

// `state_` is twice the number of free permits, plus `queued`.
//
//  1. `queued` is set while the queue may hold a waiter that can be won. It changes only under `guard_`, and
//     is never set beside a free permit: a release hands its permits to the waiters first.
//  2. Giving is a release and taking an acquire. A hand-over is ordered by resume().
//  3. A permit can be taken while its giver still holds `guard_`, so the destructor waits for that.
class semaphore_core {
 public:
  static constexpr std::ptrdiff_t most_permits = PTRDIFF_MAX / 2;

  constexpr explicit semaphore_core(std::ptrdiff_t permits) noexcept : state_(permits * permit) {}
  ~semaphore_core() { const held last(guard_); }

  bool try_take() noexcept {
    for (std::ptrdiff_t seen = state_.load(relaxed); seen >= permit;) {
      if (state_.compare_exchange_weak(seen, seen - permit, acquire, relaxed)) return true;
    }
    return false;
  }

  /// False if the deadline came first. Throws `cancelled`.
  bool take(clock::time_point deadline = no_deadline);

  void give(std::ptrdiff_t permits);

 private:
  friend class acquire_operation;
  static constexpr std::ptrdiff_t queued = 1;
  static constexpr std::ptrdiff_t permit = 2;

  bool give_to_waiters(std::ptrdiff_t permits) noexcept;

  atomic<std::ptrdiff_t> state_;
  spin_lock guard_{};
  wait_queue queue_{};
};

/// Takes one permit.
class acquire_operation : wait_node {
 public:
  explicit acquire_operation(semaphore_core& semaphore) noexcept : wait_node{}, semaphore_(semaphore) {}

  wait_reason reason() const noexcept { return {&kind, &semaphore_}; }
  bool attempt() noexcept { return semaphore_.try_take(); }
  bool enlist(waiter& self, case_index as_case) noexcept;
  void withdraw() noexcept;
  static bool complete(case_index) noexcept { return true; }

 private:
  static constexpr wait_kind kind{.name = "semaphore"};

  semaphore_core& semaphore_;
};

}  // namespace twill::detail
