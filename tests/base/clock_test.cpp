#include <twill/clock.hpp>

#include <gtest/gtest.h>

#include <twill/detail/base/thread_state.hpp>

namespace {

using namespace std::chrono_literals;
namespace chrono = std::chrono;
using twill::detail::deadline_after;
using twill::detail::no_deadline;
using twill::detail::to_deadline;
using fractional_seconds = chrono::duration<double>;
using limits = std::numeric_limits<double>;

static_assert(chrono::is_clock_v<twill::clock>);

TEST(clock, reads_the_same_time_as_steady_clock) {
  const auto before = chrono::steady_clock::now();
  const auto now = twill::clock::now();
  EXPECT_LE(before, now);
  EXPECT_LE(now, chrono::steady_clock::now());
}

// Time stands still, so that sums are exact.
struct deadlines : testing::Test {
  deadlines() { twill::detail::this_thread().virtual_now = &now; }
  ~deadlines() override { twill::detail::this_thread().virtual_now = nullptr; }

  const twill::clock::time_point now{1000s};
};

TEST_F(deadlines, an_ordinary_duration_is_added_exactly) {
  EXPECT_EQ(twill::clock::now(), now);
  EXPECT_EQ(deadline_after(1ns), now + 1ns);
  EXPECT_EQ(deadline_after(3h), now + 3h);
  EXPECT_EQ(deadline_after(chrono::duration<unsigned char>{200}), now + 200s);
  EXPECT_EQ(deadline_after(fractional_seconds{0.25}), now + 250ms);
}

TEST_F(deadlines, a_fraction_of_a_nanosecond_rounds_up) {
  EXPECT_EQ(deadline_after(chrono::duration<long, std::pico>{1}), now + 1ns);
  EXPECT_EQ(deadline_after(chrono::duration<long, std::pico>{2000}), now + 2ns);
  EXPECT_EQ(deadline_after(chrono::duration<int, std::ratio<1, 3>>{1}), now + 333'333'334ns);
  EXPECT_EQ(deadline_after(fractional_seconds{limits::min()}), now + 1ns);
}

TEST_F(deadlines, a_huge_duration_never_expires) {
  EXPECT_EQ(deadline_after(chrono::nanoseconds::max()), no_deadline);
  EXPECT_EQ(deadline_after(chrono::nanoseconds::max() - 1s), no_deadline);
  EXPECT_EQ(deadline_after(chrono::seconds::max() / 2), no_deadline);
  EXPECT_EQ(deadline_after(chrono::hours::max()), no_deadline);
  EXPECT_EQ(deadline_after(chrono::years{300}), no_deadline);
  EXPECT_EQ(deadline_after(chrono::duration<std::uint64_t, std::nano>::max()), no_deadline);
  EXPECT_EQ(deadline_after(fractional_seconds{1e300}), no_deadline);
  EXPECT_EQ(deadline_after(fractional_seconds{limits::infinity()}), no_deadline);
}

TEST_F(deadlines, a_negative_or_meaningless_duration_has_expired) {
  EXPECT_EQ(deadline_after(-1ns), now);
  EXPECT_EQ(deadline_after(chrono::hours::min()), now);
  EXPECT_EQ(deadline_after(fractional_seconds{-limits::infinity()}), now);
  EXPECT_EQ(deadline_after(fractional_seconds{limits::quiet_NaN()}), now);
}

TEST_F(deadlines, steady_time_points_of_any_unit_saturate) {
  using coarse = chrono::time_point<chrono::steady_clock, chrono::hours>;
  EXPECT_EQ(to_deadline(now + 5ms), now + 5ms);
  EXPECT_EQ(to_deadline(coarse{2h}), twill::clock::time_point{2h});
  EXPECT_EQ(to_deadline(coarse::max() - 1h), no_deadline);
  EXPECT_LE(to_deadline(coarse::min()), now);
}

TEST_F(deadlines, a_time_on_another_clock_keeps_its_distance_from_now) {
  using wall = chrono::system_clock;
  const auto start = wall::now();
  const auto deadline = to_deadline(start + 1h);
  EXPECT_LE(deadline, now + 1h);
  EXPECT_GE(deadline, now + 1h - (wall::now() - start));
  EXPECT_EQ(to_deadline(wall::time_point::max()), no_deadline);
  EXPECT_EQ(to_deadline(chrono::sys_seconds::max() - 1s), no_deadline);
  EXPECT_EQ(to_deadline(wall::time_point::min()), now);
}

}  // namespace
