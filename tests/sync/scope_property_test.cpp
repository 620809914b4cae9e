#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <stdexcept>

#include <twill/scope.hpp>
#include <twill/timer.hpp>

#include "support/actors.hpp"
#include "support/runtimes.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;

/// A tree of scopes in which anything may fail, time out or be cancelled.
class thicket {
 public:
  explicit thicket(const troupe& actors) : actors_(actors) {}

  /// Returns normally only if nothing below it failed.
  void grow(dice random, int depth) const {
    actors_.dawdle(random);
    if (depth == 0) return;
    const std::size_t limit = random.below(3);
    const auto counts = std::make_shared<tally>();
    const audit on_exit{*counts};
    with_scope({.limit = limit}, [&](scope& children) {
      for (unsigned n = random.below(4); n > 0; --n) {
        fiber_options options = actors_.pick_options(random);
        if (options.worker) options.worker = 0;  // A thread's children run on the default runtime.
        children.spawn(options, &thicket::child, this, counts, limit, random.split(), depth);
        ++counts->spawned;
        actors_.dawdle(random);
      }
      if (random.one_in(10)) children.cancel();
    });
    EXPECT_EQ(counts->failed, 0) << "a failure was dropped";
  }

 private:
  struct tally {
    std::atomic<int> spawned{0};
    std::atomic<int> ended{0};
    std::atomic<int> failed{0};
    std::atomic<std::size_t> running{0};
  };

  struct audit {
    ~audit() { EXPECT_EQ(counts.ended, counts.spawned) << "a child outlived its scope"; }
    const tally& counts;
  };

  void child(const std::shared_ptr<tally>& counts, std::size_t limit, dice random, int depth) const {
    const std::size_t running = ++counts->running;
    EXPECT_TRUE(limit == 0 || running <= limit);
    const std::shared_ptr<void> leave(nullptr, [&](void*) {
      --counts->running;
      ++counts->ended;
    });
    try {
      if (random.one_in(15)) throw std::runtime_error("planned");
      if (random.one_in(4)) {
        hurried(random, [&] { grow(random.split(), depth - 1); });
      } else {
        grow(random.split(), depth - 1);
      }
    } catch (const std::runtime_error&) {
      ++counts->failed;
      throw;
    }
  }

  const troupe& actors_;
};

TWILL_WORKER_SUITE(scope_properties);

TEST_P(scope_properties, no_child_outlives_its_scope_and_no_failure_is_dropped_in_random_trees) {
  for_each_troupe(GetParam(), 5, [](troupe& actors) {
    const thicket trees(actors);
    for (int n = 0; n < 4; ++n) {
      actors.start([&](dice& random) {
        for (int round = 0; round < 8; ++round) {
          try {
            trees.grow(random.split(), 4);
          } catch (const std::runtime_error& error) {
            EXPECT_STREQ(error.what(), "planned");
          }
        }
      });
    }
    actors.shuffle_priorities();
    actors.cancel_some(4, 2);
    actors.join();
  });
}

TWILL_WORKER_SUITE(timer_properties);

TEST_P(timer_properties, no_call_runs_after_stop_whenever_it_comes) {
  for_each_troupe(GetParam(), 3, [](troupe& actors) {
    for (int n = 0; n < 4; ++n) {
      actors.start([&](dice& random) {
        const auto allowed = std::make_shared<bool>(false);  // Not atomic: the timer must order its uses.
        timer subject([allowed] {
          EXPECT_TRUE(*allowed);
          this_fiber::yield();
          EXPECT_TRUE(*allowed);
        });
        for (int round = 0; round < 30; ++round) {
          *allowed = true;
          random.one_in(2) ? subject.reset(random.moment() + 1us) : subject.repeat(random.moment() + 1us);
          this_fiber::sleep_for(random.moment());
          subject.stop();
          *allowed = false;
          actors.dawdle(random);
        }
      });
    }
    actors.shuffle_priorities();
    actors.cancel_some(4, 3);
    actors.join();
  });
}

}  // namespace
}  // namespace twill::test
