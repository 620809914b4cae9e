#pragma once

#include <cstdint>
#include <vector>

#include "injector.hpp"

namespace soak {

/// What the rounds have been through.
struct tally {
  std::uint64_t rounds = 0;
  std::uint64_t runtimes_on_epoll = 0;
  std::uint64_t runtimes_on_io_uring = 0;
  std::uint64_t spawned = 0;
  std::uint64_t steals = 0;
  std::uint64_t handoffs = 0;
  std::uint64_t preemptions = 0;
};

/// Runs every scenario at once, on new runtimes, under some of `faults`. The seed makes all the choices.
void run_round(std::uint64_t seed, const std::vector<fault>& faults, tally& total);

}  // namespace soak
