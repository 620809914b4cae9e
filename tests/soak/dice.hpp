#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>

namespace soak {

/// Seeded choices (SplitMix64). It is one word, so each fiber can have its own.
class dice {
 public:
  explicit dice(std::uint64_t seed) noexcept : state_(seed) {}

  std::uint64_t next() noexcept {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }

  dice split() noexcept { return dice(next()); }
  unsigned below(unsigned bound) noexcept { return static_cast<unsigned>(next() % bound); }
  bool one_in(unsigned count) noexcept { return below(count) == 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) noexcept {
    return choices.begin()[next() % choices.size()];
  }

  /// Up to 2 ms, and mostly far less, so that deadlines race with wake-ups.
  std::chrono::microseconds moment() noexcept { return std::chrono::microseconds(below(2U << below(11))); }

 private:
  std::uint64_t state_;
};

}  // namespace soak
