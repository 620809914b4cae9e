#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>

namespace twill {

/// Names one fiber for the life of the process: ids are never reused. 0 stands for no fiber.
enum class fiber_id : std::uint64_t {};

enum class fiber_state {
  ready,     ///< Could run, and waits for a worker.
  running,   ///< On a worker now.
  waiting,   ///< Parked until something wakes it.
  finished,  ///< Final.
};

std::ostream& operator<<(std::ostream& out, fiber_id id);
std::ostream& operator<<(std::ostream& out, fiber_state state);

/// A fiber as it was at one instant.
struct fiber_info {
  fiber_id id{};
  std::string name{};
  fiber_state state = fiber_state::ready;
  int priority = 99;                 ///< With what was lent to it.
  std::optional<unsigned> worker{};  ///< The worker that it runs on or is pinned to.
  std::string waits_for{};           ///< "mutex", "channel recv", "sleep", "read fd 7", ...
  const void* resource = nullptr;    ///< What it waits on, to tell one lock from another.
  std::optional<fiber_id> owner{};   ///< Who holds that lock, or is being joined.
};

}  // namespace twill
