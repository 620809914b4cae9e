#pragma once

#include <cstddef>

namespace soak {

/// What the process holds while no runtime exists.
struct footprint {
  /// First empties twill's pools, as an idle runtime would after a second or two.
  static footprint measure();

  std::size_t descriptors;
  std::size_t threads;
  std::size_t stack_bytes;
  std::size_t heap_bytes;
  std::size_t resident_bytes;  ///< Anonymous memory. 0 under a sanitizer, whose own would swamp it.
};

/// Fails unless descriptors and stacks are as they were at the start.
void check_after_round(const footprint& start);

/// Waits for the offload pool's threads to end, and fails unless all is as it was at the start.
footprint check_at_end(const footprint& start);

}  // namespace soak
