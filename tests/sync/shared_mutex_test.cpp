#include <twill/shared_mutex.hpp>

#include <mutex>
#include <shared_mutex>
#include <string>

#include <twill/latch.hpp>

#include "sync/parking.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;

TWILL_WORKER_SUITE(shared_mutexes);

bool can_read(shared_mutex& lock) {
  return elsewhere([&] { return std::shared_lock(lock, std::try_to_lock).owns_lock(); });
}

bool can_write(shared_mutex& lock) {
  return elsewhere([&] { return std::unique_lock(lock, std::try_to_lock).owns_lock(); });
}

TEST_P(shared_mutexes, a_thousand_readers_share_it_and_each_is_known) {
  run([] {
    shared_mutex lock;
    latch all_inside(1000);
    in_fibers(1000, [&](int) {
      lock.lock_shared();
      all_inside.arrive_and_wait();
      EXPECT_FALSE(lock.try_lock());
      lock.unlock_shared();
    });
    EXPECT_THROW(lock.unlock_shared(), std::logic_error);
    EXPECT_TRUE(can_write(lock));
  });
}

TEST_P(shared_mutexes, a_writer_excludes_everybody_until_it_lets_go) {
  run([] {
    shared_mutex lock;
    lock.lock();
    EXPECT_FALSE(can_read(lock));
    EXPECT_FALSE(can_write(lock));
    elsewhere([&] {
      EXPECT_FALSE(lock.try_lock_for(100us));
      EXPECT_FALSE(lock.try_lock_shared_for(100us));
      EXPECT_FALSE(lock.try_lock_shared_until(clock::now()));
    });
    auto reader = spawn_parked([&] { return std::shared_lock(lock, ages).owns_lock(); });
    auto writer = spawn_parked([&] { return std::unique_lock(lock, clock::now() + ages).owns_lock(); });
    reader.cancel();
    lock.unlock();
    EXPECT_TRUE(reader.join());
    EXPECT_TRUE(writer.join());
  });
}

TEST_P(shared_mutexes, a_waiting_writer_holds_back_new_readers_but_not_present_ones) {
  run([] {
    shared_mutex lock;
    lock.lock_shared();
    EXPECT_TRUE(can_read(lock));
    auto writer = spawn_parked([&] { const std::lock_guard guard(lock); });
    EXPECT_FALSE(can_read(lock));
    lock.lock_shared();
    lock.unlock_shared();
    EXPECT_EQ(writer.state(), fiber_state::waiting);
    lock.unlock_shared();
    writer.join();
    EXPECT_TRUE(can_write(lock));
  });
}

TEST(shared_mutexes_alone, readers_and_writers_enter_in_the_order_they_came) {
  run_alone([] {
    shared_mutex lock;
    std::string story;
    const auto visit = [&](char in, char out) {
      story += in;
      this_fiber::yield();
      this_fiber::yield();
      story += out;
    };
    std::vector<fiber<>> waiters;
    lock.lock();
    for (const char role : std::string("rwrrwwr")) {
      waiters.push_back(spawn_parked([&, role] {
        if (role == 'r') {
          const std::shared_lock guard(lock);
          visit('(', ')');
        } else {
          const std::lock_guard guard(lock);
          visit('[', ']');
        }
      }));
    }
    lock.unlock();
    for (fiber<>& each : waiters) each.join();
    EXPECT_EQ(story, "()[](())[][]()");
  });
}

TEST_P(shared_mutexes, readers_behind_a_writer_enter_when_it_gives_up) {
  run([] {
    shared_mutex lock;
    const std::shared_lock guard(lock);
    auto writer = spawn([&] { return lock.try_lock_for(5ms); });
    yield_until([&] { return writer.state() == fiber_state::finished || !can_read(lock); });
    EXPECT_TRUE(elsewhere([&] { return std::shared_lock(lock).owns_lock(); }));
    EXPECT_FALSE(writer.join());
  });
}

TEST_P(shared_mutexes, misuse_is_named_and_leaves_it_usable) {
  run([] {
    shared_mutex lock;
    const auto error_of = [&](void (shared_mutex::*call)()) {
      return message_of<std::logic_error>([&] { (lock.*call)(); });
    };
    EXPECT_TRUE(mentions(error_of(&shared_mutex::unlock), "does not hold"));
    lock.lock_shared();
    EXPECT_TRUE(mentions(elsewhere([&] { return error_of(&shared_mutex::unlock_shared); }), "does not hold"));
    EXPECT_TRUE(mentions(error_of(&shared_mutex::unlock), "does not hold"));
    EXPECT_TRUE(mentions(error_of(&shared_mutex::lock), "already holds"));
    EXPECT_FALSE(can_write(lock));
    lock.unlock_shared();
    lock.lock();
    EXPECT_TRUE(mentions(error_of(&shared_mutex::unlock_shared), "does not hold"));
    EXPECT_TRUE(mentions(error_of(&shared_mutex::lock), "already holds"));
    EXPECT_TRUE(mentions(error_of(&shared_mutex::lock_shared), "already holds"));
    EXPECT_FALSE(lock.try_lock_shared());
    lock.unlock();
    EXPECT_TRUE(can_write(lock));
  });
}

}  // namespace
}  // namespace twill::test
