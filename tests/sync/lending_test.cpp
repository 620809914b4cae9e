// Each test sets a busy fiber of middling priority against an owner of low priority, on one worker. The owner
// runs only while it has a loan.
#include <functional>
#include <mutex>
#include <shared_mutex>

#include <twill/event.hpp>
#include <twill/mutex.hpp>
#include <twill/shared_mutex.hpp>

#include "sync/parking.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;

constexpr int high = 0;
constexpr int middle = 50;
constexpr int low = 90;

/// Whether `done()` comes true while the caller keeps the worker busy at `priority`.
bool happens_under_load(const std::function<bool()>& done, int priority = middle) {
  this_fiber::set_priority(priority);
  for (int turn = 0; turn < 1000 && !done(); ++turn) this_fiber::yield();
  return done();
}

bool ends_under_load(const fiber<>& other, int priority = middle) {
  return happens_under_load([&] { return other.state() == fiber_state::finished; }, priority);
}

void holding(mutex& lock, const std::function<void()>& step) {
  const std::lock_guard guard(lock);
  step();
}

/// Takes a `Guard` on `lock`, waits for `go`, and needs a few more turns before it lets go.
template <template <class> class Guard = std::lock_guard, class Mutex>
fiber<> spawn_owner(Mutex& lock, event& go, int priority = low) {
  return spawn_parked(
      [&] {
        const Guard<Mutex> guard(lock);
        go.wait();
        for (int turn = 0; turn < 10; ++turn) this_fiber::yield();
      },
      {.priority = priority});
}

template <class Mutex>
fiber<> spawn_taker(Mutex& lock, int priority) {
  return spawn_parked([&] { const std::lock_guard guard(lock); }, {.priority = priority});
}

template <class Mutex>
void resolves_an_inversion() {
  run_alone([] {
    Mutex lock;
    event go;
    const auto owner = spawn_owner(lock, go);
    this_fiber::set_priority(middle);
    go.set();
    EXPECT_FALSE(ends_under_load(owner));
    const auto urgent = spawn({.priority = high}, [&] { const std::lock_guard guard(lock); });
    EXPECT_TRUE(ends_under_load(urgent));
  });
}

TEST(lending, a_mutex_resolves_the_classic_inversion) { resolves_an_inversion<mutex>(); }
TEST(lending, a_recursive_mutex_resolves_the_classic_inversion) { resolves_an_inversion<recursive_mutex>(); }
TEST(lending, a_shared_mutex_resolves_the_classic_inversion) { resolves_an_inversion<shared_mutex>(); }

TEST(lending, a_writer_hurries_every_reader) {
  run_alone([] {
    shared_mutex lock;
    event go;
    const auto first = spawn_owner<std::shared_lock>(lock, go);
    const auto second = spawn_owner<std::shared_lock>(lock, go);
    const auto writer = spawn_taker(lock, high);
    go.set();
    EXPECT_TRUE(ends_under_load(writer));
  });
}

TEST(lending, it_passes_through_two_locks_and_a_join) {
  run_alone([] {
    mutex outer;
    mutex inner;
    event go;
    auto last = spawn_parked([&] { go.wait(); }, {.priority = low});
    const auto joiner = spawn_parked([&] { holding(inner, [&] { last.join(); }); }, {.priority = low});
    const auto between =
        spawn_parked([&] { holding(outer, [&] { holding(inner, [] {}); }); }, {.priority = low});
    this_fiber::set_priority(middle);
    go.set();
    EXPECT_FALSE(ends_under_load(between));
    const auto urgent = spawn({.priority = high}, [&] { const std::lock_guard guard(outer); });
    EXPECT_TRUE(ends_under_load(urgent));
  });
}

TEST(lending, it_ends_with_the_unlock) {
  run_alone([] {
    mutex lock;
    event go;
    const auto owner = spawn_parked(
        [&] {
          holding(lock, [&] { go.wait(); });
          this_fiber::yield();
        },
        {.priority = low});
    const auto urgent = spawn_taker(lock, high);
    go.set();
    EXPECT_TRUE(ends_under_load(urgent));
    EXPECT_FALSE(ends_under_load(owner));
    EXPECT_EQ(owner.priority(), low);
  });
}

TEST(lending, it_ends_all_along_the_chain_when_the_waiter_times_out) {
  run_alone([] {
    mutex outer;
    mutex inner;
    event go;
    const auto owner = spawn_owner(inner, go);
    const auto between =
        spawn_parked([&] { holding(outer, [&] { holding(inner, [] {}); }); }, {.priority = low});
    this_fiber::set_priority(middle);
    EXPECT_FALSE(spawn({.priority = high}, [&] { return outer.try_lock_for(1ms); }).join());
    go.set();
    EXPECT_FALSE(ends_under_load(owner));
  });
}

TEST(lending, it_follows_a_waiter_whose_priority_changes) {
  run_alone([] {
    mutex lock;
    event go;
    const auto owner = spawn_owner(lock, go);
    const auto waiter = spawn_taker(lock, high);
    this_fiber::set_priority(middle);
    waiter.set_priority(low);
    go.set();
    EXPECT_FALSE(ends_under_load(owner));
    waiter.set_priority(high);
    EXPECT_TRUE(ends_under_load(waiter));
  });
}

TEST(lending, an_ordinary_waiter_lifts_an_owner_that_has_sunk_to_the_background) {
  run_alone([] {
    mutex lock;
    event go;
    const auto owner = spawn_owner(lock, go, high);
    const auto waiter = spawn_taker(lock, 99);
    owner.set_priority(background);
    go.set();
    EXPECT_TRUE(ends_under_load(waiter, 99));
  });
}

TEST(lending, a_woken_waiter_that_is_demoted_does_not_hold_up_the_next) {
  run_alone([] {
    mutex lock;
    lock.lock();
    const auto first = spawn_taker(lock, 10);
    const auto second = spawn_taker(lock, 10);
    this_fiber::set_priority(high);
    lock.unlock();
    first.set_priority(low);
    EXPECT_TRUE(ends_under_load(second));
  });
}

}  // namespace
}  // namespace twill::test
