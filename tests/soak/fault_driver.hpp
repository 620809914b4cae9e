#pragma once

#include <dirent.h>

#include <chrono>
#include <memory>
#include <stop_token>
#include <thread>

#include "dice.hpp"

namespace soak {

/// While it lives, a thread turns the round's shortages and signal storms on and off in short bursts.
class fault_driver {
 public:
  explicit fault_driver(dice choices);

  /// Lets the process open descriptors again. A signal handler may call it.
  static void lift_descriptor_limit() noexcept;

 private:
  void burst();
  void storm_for(std::chrono::microseconds time);

  dice choices_;
  std::unique_ptr<DIR, int (*)(DIR*)> threads_;
  std::jthread thread_;
};

}  // namespace soak
