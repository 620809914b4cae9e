// The parties of a property test, each started in a way that the seed picks.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <functional>
#include <optional>
#include <random>
#include <thread>
#include <utility>

#include <twill/cancellation.hpp>
#include <twill/runtime.hpp>
#include <twill/simulate.hpp>
#include <twill/task.hpp>
#include <twill/this_fiber.hpp>

namespace twill::test {

/// Seeded choices. Each actor has its own.
class dice {
 public:
  explicit dice(std::uint64_t seed) : engine_(static_cast<std::uint32_t>(seed * 0x9e3779b97f4a7c15 >> 32)) {}

  unsigned below(unsigned bound) { return static_cast<unsigned>(engine_() >> 8) % bound; }
  bool one_in(unsigned chances) { return below(chances) == 0; }

  /// Short enough to race with a wake-up, and sometimes zero.
  std::chrono::microseconds moment() { return std::chrono::microseconds(one_in(4) ? 0 : below(100)); }

  dice split() { return dice(engine_()); }

 private:
  std::minstd_rand engine_;
};

/// How varied the actors are.
enum class casting : std::uint8_t {
  plain,   ///< Ordinary fibers and plain threads.
  varied,  ///< Also tasks, priorities, named workers, pins, shared stacks, and workers that get stuck.
};

/// Runs `step` under a timeout that may well pass. False if it did.
template <class F>
bool hurried(dice& random, F step) {
  try {
    with_timeout(random.moment(), std::move(step));
    return true;
  } catch (const timed_out&) {
    return false;
  }
}

/// A runtime and the actors on and beside it. Drive it from a plain thread, or under `simulate`, where fibers
/// stand in for the threads.
///
/// An actor may run on a shared stack, so others must not touch its locals. It may have any priority, so it
/// must never spin or yield until another has acted.
class troupe {
 public:
  troupe(unsigned workers, std::uint64_t seed, casting cast) : workers_(workers), cast_(cast), random_(seed) {
    if (detail::simulated()) return;
    runtime_.emplace(runtime_options{.workers = workers,
                                     .time_slice = cast == casting::varied ? short_slice : usual_slice});
  }
  troupe(const troupe&) = delete;
  troupe& operator=(const troupe&) = delete;
  ~troupe() { join(); }

  /// Starts `script` as a fiber, a plain thread, or a task that makes blocking calls. It may end by
  /// `cancelled`.
  void start(std::function<void(dice&)> script) {
    if (cast_ != casting::plain && random_.one_in(6)) {
      return start_task([script = std::move(script)](dice& random) -> task<> { co_return script(random); });
    }
    auto play = [script = std::move(script), random = random_.split()]() mutable {
      try {
        script(random);
      } catch (const cancelled&) {
      }
    };
    if (runtime_ && random_.one_in(4)) {
      actors_.emplace_back().as_thread = std::thread(std::move(play));
    } else {
      launch(pick_options(random_), std::move(play));
    }
  }

  /// Starts a script that awaits. It may end by `cancelled`.
  void start_task(std::function<task<>(dice&)> script) {
    fiber_options options = pick_options(random_);
    options.shared_stack = false;
    launch(options, [script = std::move(script), random = random_.split()]() mutable -> task<> {
      try {
        co_await script(random);
      } catch (const cancelled&) {
      }
    });
  }

  /// Options in keeping with the casting, also for fibers that actors start themselves.
  fiber_options pick_options(dice& random) const {
    fiber_options options;
    if (cast_ == casting::plain) return options;
    options.priority = pick_priority(random);
    if (random.one_in(5)) options.worker = random.below(workers_);
    options.pinned = random.one_in(5);
    options.shared_stack = random.one_in(3);
    return options;
  }

  /// Cancels the actor that was started `index`th, unless it is a plain thread.
  void cancel(std::size_t index) { actors_.at(index).as_fiber.cancel(); }

  /// Cancels about one in `chances` of the first `count` actors, at scattered moments.
  void cancel_some(std::size_t count, unsigned chances) {
    for (std::size_t index = 0; index < count; ++index) {
      if (!random_.one_in(chances)) continue;
      this_fiber::sleep_for(random_.moment());
      cancel(index);
    }
  }

  /// Gives some of the fibers another priority, wherever they are. Does nothing in a plain cast.
  void shuffle_priorities() {
    for (const actor& each : actors_) {
      if (cast_ == casting::plain || !each.as_fiber.joinable() || random_.one_in(2)) continue;
      each.as_fiber.set_priority(pick_priority(random_));
      this_fiber::yield();
    }
  }

  /// For actors to call between steps: mostly nothing, or a yield, a sleep or blocking the thread. Only the
  /// first two can throw `cancelled`.
  void dawdle(dice& random) const {
    if (random.one_in(4)) this_fiber::yield();
    if (random.one_in(32)) this_fiber::sleep_for(random.moment());
    if (runtime_ && cast_ == casting::varied && random.one_in(400))
      std::this_thread::sleep_for(3 * short_slice);
  }

  /// Waits for the first `count` actors, or for all. A test that leaves one parked hangs here.
  void join(std::size_t count = SIZE_MAX) {
    for (actor& each : actors_) {
      if (count-- == 0) break;
      if (each.as_thread.joinable()) each.as_thread.join();
      if (each.as_fiber.joinable()) each.as_fiber.join();
    }
  }

 private:
  static constexpr std::chrono::microseconds short_slice{500};
  static constexpr std::chrono::microseconds usual_slice{10'000};

  struct actor {
    fiber<> as_fiber;
    std::thread as_thread;
  };

  static int pick_priority(dice& random) {
    constexpr int levels[] = {0, 10, 10, 50, 99, 99, 99, background};
    return levels[random.below(std::size(levels))];
  }

  template <class F>
  void launch(const fiber_options& options, F play) {
    actors_.emplace_back().as_fiber =
        runtime_ ? runtime_->spawn(options, std::move(play)) : spawn(options, std::move(play));
  }

  std::optional<runtime> runtime_;
  unsigned workers_;
  casting cast_;
  dice random_;
  std::deque<actor> actors_;
};

inline casting casting_for(std::uint64_t seed) { return seed % 2 == 0 ? casting::plain : casting::varied; }

/// Steps take time, so that the actors' timeouts pass in the middle of each other's calls. The environment
/// variable TWILL_SIMULATED_SEEDS asks for a longer search.
inline void simulate_troupes(unsigned seeds, const std::function<void(troupe&)>& trial) {
  const char* const wanted = std::getenv("TWILL_SIMULATED_SEEDS");
  const auto one_run = [&](std::uint64_t seed) {
    troupe actors(1, seed, casting_for(seed));
    trial(actors);
    if (testing::Test::HasFailure()) throw std::runtime_error("an expectation failed");
  };
  const simulate_options options{.longest_step = std::chrono::microseconds(5), .ignore_priorities = true};
  EXPECT_EQ(explore(wanted != nullptr ? std::stoul(wanted) : seeds, one_run, options), std::nullopt);
}

/// Calls `trial(troupe&)` for `seeds` seeds in each casting, and names the seed in any failure. With one
/// worker it does so under `simulate` as well.
inline void for_each_troupe(unsigned workers, unsigned seeds, const std::function<void(troupe&)>& trial) {
  for (unsigned seed = 0; seed < 2 * seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    troupe actors(workers, seed * 16 + workers, casting_for(seed));
    trial(actors);
  }
  if (workers == 1 && !testing::Test::HasFailure()) simulate_troupes(2 * seeds, trial);
}

}  // namespace twill::test
