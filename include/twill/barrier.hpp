#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <twill/detail/sync/access.hpp>
#include <twill/detail/sync/barrier_core.hpp>
#include <twill/detail/wait/async_call.hpp>

namespace twill {

/// `std::barrier`: a meeting point that a fixed number pass together, again and again. Any fibers and threads
/// may call it at once. More arrivals than the phase still expects throw `std::logic_error`, and do not
/// count.
class barrier {
 public:
  /// Names the phase of an arrival.
  class arrival_token {
   private:
    friend class barrier;
    friend struct detail::sync_access;
    arrival_token(const detail::barrier_core& issuer, std::uint64_t phase) noexcept : core_{&issuer, phase} {}

    struct {
      const detail::barrier_core* issuer;
      std::uint64_t phase;
    } core_;
  };

  /// Throws `std::invalid_argument` for a negative count.
  explicit barrier(std::ptrdiff_t expected) : core_(expected, nullptr) {}

  /// The last to arrive in each phase runs `completion` before anyone goes on. It may wait. If it throws, the
  /// phase ends all the same, and that arrival gets the exception.
  template <std::invocable F>
  barrier(std::ptrdiff_t expected, F completion)
      : core_(expected, detail::make_callback(std::move(completion))) {}

  /// The largest count.
  static constexpr std::ptrdiff_t max() noexcept { return PTRDIFF_MAX; }

  /// Arrives without waiting for the others. Throws `std::invalid_argument` for a count below 1.
  [[nodiscard]] arrival_token arrive(std::ptrdiff_t arrivals = 1) {
    return {core_, core_.arrive(arrivals, 0)};
  }

  /// Parks until the token's phase has ended. Throws `cancelled`; the arrival stands and the token stays
  /// good. Throws `std::logic_error` for a token of another barrier, or from before the previous phase.
  void wait(arrival_token&& token) const;

  /// Arrives, and parks until the phase has ended. Throws `cancelled`, and then has not arrived.
  void arrive_and_wait();

  /// Arrives without waiting, and makes every later phase expect one fewer.
  void arrive_and_drop() { core_.arrive(1, 1); }

  /// The twins of the calls that wait, for `co_await`.
  auto async_wait(arrival_token&& token) const {
    return detail::async_perform<detail::phase_operation>(core_, detail::untimed{}, token.core_.issuer,
                                                          token.core_.phase);
  }
  auto async_arrive_and_wait() { return detail::async_perform<detail::arrival_operation>(core_); }

 private:
  friend struct detail::sync_access;
  mutable detail::barrier_core core_;
};

}  // namespace twill
