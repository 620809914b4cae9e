// Locks are held across waits, and keep others out. No permit or notification is lost.
#include <condition_variable>
#include <mutex>
#include <shared_mutex>

#include <twill/condition_variable.hpp>
#include <twill/mutex.hpp>
#include <twill/semaphore.hpp>
#include <twill/shared_mutex.hpp>
#include <twill/this_fiber.hpp>

#include "failure.hpp"
#include "role.hpp"

namespace soak {
namespace {

constexpr unsigned visits_each = 100;
constexpr unsigned visitors = 4;
constexpr int permits = 2;

void linger(dice& choices) {
  if (choices.one_in(16)) twill::this_fiber::sleep_for(choices.moment() / 8);
  if (choices.one_in(2)) twill::this_fiber::yield();
}

/// What one lock guards.
struct room {
  void visit(dice& choices, int capacity = 1) {
    const tenant visitor(inside);
    require(inside.load(relaxed) <= capacity, "a lock keeps others out");
    if (capacity == 1) ++visits;  // For ThreadSanitizer to see.
    linger(choices);
  }

  std::atomic<int> inside{0};
  unsigned visits = 0;
};

struct house {
  ~house() {
    require(mutex.try_lock() && shared.try_lock(), "every lock ends free");
    mutex.unlock();
    shared.unlock();
    int left = 0;
    while (slots.try_acquire()) ++left;
    require(left == permits, "no permit is lost or made");
  }

  twill::mutex mutex;
  twill::shared_mutex shared;
  twill::semaphore slots{permits};
  std::mutex hooked;
  room behind_mutex, behind_shared, behind_slots, behind_hooked;
  std::atomic<int> readers{0};
};

class visitor final : public repeated_role {
 public:
  explicit visitor(std::shared_ptr<house> shared)
      : repeated_role("visitor", visits_each), house_(std::move(shared)) {}

  void step(dice& choices) override {
    const bool timed = choices.one_in(4);
    const auto time = choices.moment();
    // ThreadSanitizer has to see pthread locks itself, so there they are not hooked.
    switch (choices.below(TWILL_TSAN != 0 ? 4 : 5)) {
      case 0:
        if (timed ? house_->mutex.try_lock_for(time) : (house_->mutex.lock(), true)) with_mutex(choices);
        break;
      case 1:
        if (timed ? house_->shared.try_lock_for(time) : (house_->shared.lock(), true)) as_writer(choices);
        break;
      case 2:
        if (timed ? house_->shared.try_lock_shared_for(time) : (house_->shared.lock_shared(), true))
          as_reader(choices);
        break;
      case 3:
        if (timed ? house_->slots.try_acquire_for(time) : (house_->slots.acquire(), true))
          with_permit(choices);
        break;
      default:
        const std::lock_guard guard(house_->hooked);
        house_->behind_hooked.visit(choices);
    }
    --left_;
  }

  twill::task<> async_step(dice& choices) override {
    switch (choices.below(4)) {
      case 0:
        co_await house_->mutex.async_lock();
        with_mutex(choices);
        break;
      case 1:
        co_await house_->shared.async_lock();
        as_writer(choices);
        break;
      case 2:
        co_await house_->shared.async_lock_shared();
        as_reader(choices);
        break;
      default:
        co_await house_->slots.async_acquire();
        with_permit(choices);
    }
    --left_;
  }

 private:
  // Each of these gives back what the caller has taken.
  void with_mutex(dice& choices) {
    const std::lock_guard guard(house_->mutex, std::adopt_lock);
    house_->behind_mutex.visit(choices);
  }

  void as_writer(dice& choices) {
    const std::lock_guard guard(house_->shared, std::adopt_lock);
    require(house_->readers.load(relaxed) == 0, "a writer keeps readers out");
    house_->behind_shared.visit(choices);
  }

  void as_reader(dice& choices) {
    const std::shared_lock guard(house_->shared, std::adopt_lock);
    const tenant reader(house_->readers);
    const unsigned before = house_->behind_shared.visits;
    linger(choices);
    require(house_->behind_shared.visits == before, "a reader keeps writers out");
  }

  void with_permit(dice& choices) {
    const auto release = [](twill::semaphore* slots) { slots->release(); };
    const std::unique_ptr<twill::semaphore, decltype(release)> guard(&house_->slots);
    house_->behind_slots.visit(choices, permits);
  }

  std::shared_ptr<house> house_;
};

/// Two players take turns. A lost notification stops both.
template <class Mutex, class Condition>
class player final : public repeated_role {
 public:
  struct table {
    Mutex mutex;
    Condition changed;
    bool turn = false;
  };

  player(std::shared_ptr<table> shared, bool side)
      : repeated_role("player", visits_each), table_(std::move(shared)), side_(side) {}

  void step(dice& choices) override {
    std::unique_lock guard(table_->mutex);
    const auto my_turn = [this] { return table_->turn == side_; };
    if (!choices.one_in(3)) {
      table_->changed.wait(guard, my_turn);
    } else if (!table_->changed.wait_for(guard, choices.moment(), my_turn)) {
      return;
    }
    table_->turn = !side_;
    --left_;
    if (choices.one_in(2)) guard.unlock();
    table_->changed.notify_one();
  }

 private:
  std::shared_ptr<table> table_;
  bool side_;
};

template <class Player>
void add_players(cast& roles) {
  const auto table = std::make_shared<typename Player::table>();
  for (const bool side : {false, true}) roles.push_back(std::make_unique<Player>(table, side));
}

}  // namespace

void add_locks(cast& roles, dice&) {
  const auto shared = std::make_shared<house>();
  for (unsigned count = 0; count < visitors; ++count) roles.push_back(std::make_unique<visitor>(shared));
  add_players<player<twill::mutex, twill::condition_variable>>(roles);
  if (TWILL_TSAN == 0) add_players<player<std::mutex, std::condition_variable>>(roles);
}

}  // namespace soak
