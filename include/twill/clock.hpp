#pragma once

#include <chrono>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace twill {

/// The clock behind every sleep, timeout and deadline. It is monotonic, so setting the system time
/// does not affect it, and its time points are those of `std::chrono::steady_clock`.
struct clock {
  using duration = std::chrono::nanoseconds;
  using rep = duration::rep;
  using period = duration::period;
  using time_point = std::chrono::steady_clock::time_point;
  static constexpr bool is_steady = true;

  /// The current time. Any thread may call it; it never waits.
  static time_point now() noexcept;
};

namespace detail {

/// The deadline of a wait that has none.
inline constexpr clock::time_point no_deadline = clock::time_point::max();

using wide_nanoseconds = std::chrono::duration<long double, std::nano>;

/// Rounds up to whole nanoseconds, between zero and the maximum. NaN counts as zero.
template <class Rep, class Period>
constexpr clock::duration clamp_duration(std::chrono::duration<Rep, Period> length) noexcept {
  constexpr clock::rep most = std::numeric_limits<clock::rep>::max();
  using scale = std::ratio_divide<Period, std::nano>;
  if (!(length.count() > 0)) return clock::duration::zero();
  if constexpr (std::is_integral_v<Rep> && sizeof(Rep) <= sizeof(clock::rep) && scale::den == 1) {
    if (static_cast<std::uint64_t>(length.count()) > most / scale::num) return clock::duration::max();
    return clock::duration{static_cast<clock::rep>(length.count()) * scale::num};
  } else {
    const long double exact = static_cast<long double>(length.count()) * scale::num / scale::den;
    if (exact >= static_cast<long double>(most)) return clock::duration::max();
    const auto whole = static_cast<clock::rep>(exact);
    return clock::duration{static_cast<long double>(whole) < exact ? whole + 1 : whole};
  }
}

/// The time `length` from now, never early: now itself if `length` is negative or NaN, and
/// `no_deadline` if the sum is out of range.
template <class Rep, class Period>
clock::time_point deadline_after(std::chrono::duration<Rep, Period> length) noexcept {
  clock::rep sum = 0;
  if (__builtin_add_overflow(clock::now().time_since_epoch().count(), clamp_duration(length).count(), &sum)) {
    return no_deadline;
  }
  return clock::time_point{clock::duration{sum}};
}

/// `when` on twill's clock, saturating likewise. Another clock is read once, here, so a later step
/// of that clock does not move the deadline.
template <class Clock, class Duration>
clock::time_point to_deadline(std::chrono::time_point<Clock, Duration> when) {
  if constexpr (std::is_same_v<Clock, std::chrono::steady_clock> || std::is_same_v<Clock, clock>) {
    return clock::time_point{clamp_duration(when.time_since_epoch())};
  } else {
    if (when == when.max()) return no_deadline;
    return deadline_after(wide_nanoseconds{when.time_since_epoch()} -
                          wide_nanoseconds{Clock::now().time_since_epoch()});
  }
}

}  // namespace detail
}  // namespace twill
