#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "dice.hpp"

namespace soak {

inline constexpr std::size_t largest_piece = 12'000;

/// A piece of an endless text in which a byte that is lost, doubled or moved shows.
inline std::string_view pattern_at(std::size_t position, std::size_t size) noexcept {
  constexpr std::size_t period = 65'521;
  static const auto letters = [] {
    std::array<char, period + largest_piece> text{};
    for (std::size_t at = 0; at < text.size(); ++at)
      text[at] = static_cast<char>('0' + dice(at % period).below(64));
    return text;
  }();
  return {letters.data() + position % period, size};
}

/// From 1 to `largest_piece`, and often small.
inline std::size_t any_piece_size(dice& choices) noexcept {
  return 1 + choices.below(choices.pick({16U, 1000U, unsigned{largest_piece}}));
}

}  // namespace soak
