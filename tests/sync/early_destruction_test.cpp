// A waiter destroys the object the moment its wait returns, while the other side may still be inside its
// call. A late write spoils the pattern that is left in the object's place; the sanitizers see late reads as
// well.
#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <thread>

#include <twill/barrier.hpp>
#include <twill/call_once.hpp>
#include <twill/condition_variable.hpp>
#include <twill/event.hpp>
#include <twill/future.hpp>
#include <twill/latch.hpp>
#include <twill/mutex.hpp>
#include <twill/semaphore.hpp>
#include <twill/shared_mutex.hpp>
#include <twill/wait_group.hpp>

#include "sync/parking.hpp"

namespace twill::test {
namespace {

using namespace std::chrono_literals;

/// Polls, so as to go on within nanoseconds of the change, yet sleeps if the other thread is not running.
template <class Condition>
void poll_until(Condition condition) {
  for (unsigned tries = 1; !condition(); ++tries) {
    if (tries % 2048 == 0) std::this_thread::sleep_for(1us);
  }
}

/// A `Scene` has signal(), for a plain thread, and wait(polling), for a fiber that then destroys it.
template <class Scene>
void destroy_after_each_wait() {
  constexpr int rounds = 300;
  constexpr unsigned char pattern = 0xa5;
  alignas(Scene) std::array<unsigned char, sizeof(Scene)> place{};
  std::atomic<Scene*> current = nullptr;
  std::atomic<int> signalled = 0;
  const std::jthread signaller([&] {
    for (; signalled < rounds; ++signalled) {
      poll_until([&] { return current != nullptr; });
      current.exchange(nullptr)->signal();
    }
  });
  run_alone([&] {
    for (int round = 0; round < rounds; ++round) {
      auto* const scene = new (place.data()) Scene;
      current = scene;
      scene->wait(round % 4 != 0);
      std::destroy_at(scene);
      place.fill(pattern);
      poll_until([&] { return signalled > round; });
      EXPECT_EQ(std::ranges::count(place, pattern), std::ssize(place));
    }
  });
}

TEST(early_destruction, of_an_event) {
  struct scene {
    void signal() { ready.set(); }
    void wait(bool polling) const {
      polling ? poll_until([&] { return ready.is_set(); }) : ready.wait();
    }
    event ready;
  };
  destroy_after_each_wait<scene>();
}

TEST(early_destruction, of_a_wait_group) {
  struct scene {
    void signal() { jobs.done(); }
    void wait(bool polling) const {
      polling ? poll_until([&] { return jobs.wait_for(0s); }) : jobs.wait();
    }
    wait_group jobs{1};
  };
  destroy_after_each_wait<scene>();
}

TEST(early_destruction, of_a_latch_whose_other_waiter_has_only_just_arrived) {
  struct scene {
    void signal() { meeting.arrive_and_wait(); }
    void wait(bool polling) {
      meeting.count_down();
      polling ? poll_until([&] { return meeting.try_wait(); }) : meeting.wait();
    }
    latch meeting{2};
  };
  destroy_after_each_wait<scene>();
}

TEST(early_destruction, of_a_barrier) {
  struct scene {
    void signal() { line.arrive_and_wait(); }
    void wait(bool split) { split ? line.wait(line.arrive()) : line.arrive_and_wait(); }
    barrier line{2};
  };
  destroy_after_each_wait<scene>();
}

TEST(early_destruction, of_a_semaphore) {
  struct scene {
    void signal() { permits.release(); }
    void wait(bool polling) {
      polling ? poll_until([&] { return permits.try_acquire_for(1ns); }) : permits.acquire();
    }
    semaphore permits{0};
  };
  destroy_after_each_wait<scene>();
}

TEST(early_destruction, of_a_promise_and_its_future) {
  struct scene {
    void signal() { giver.set_value(7); }
    void wait(bool polling) {
      if (polling) poll_until([&] { return result.wait_for(0s) == std::future_status::ready; });
      EXPECT_EQ(result.get(), 7);
    }
    promise<int> giver;
    future<int> result = giver.get_future();
  };
  destroy_after_each_wait<scene>();
}

TEST(early_destruction, of_a_once_flag) {
  struct scene {
    void signal() {
      call_once(flag, [&] { running = true; });
    }
    void wait(bool) {
      poll_until([&] { return running.load(); });
      call_once(flag, [] { ADD_FAILURE(); });
    }
    once_flag flag;
    std::atomic<bool> running = false;
  };
  destroy_after_each_wait<scene>();
}

template <class Mutex>
struct lock_scene {
  void signal() {
    lock.lock();
    taken = true;
    std::this_thread::yield();
    lock.unlock();
  }
  void wait(bool polling) {
    poll_until([&] { return taken.load(); });
    polling ? poll_until([&] { return lock.try_lock_for(1us); }) : lock.lock();
    lock.unlock();
  }
  Mutex lock;
  std::atomic<bool> taken = false;
};

TEST(early_destruction, of_a_mutex) { destroy_after_each_wait<lock_scene<mutex>>(); }
TEST(early_destruction, of_a_shared_mutex) { destroy_after_each_wait<lock_scene<shared_mutex>>(); }

// The roles are turned round: the notifier destroys it, while the other's wait is timing out.
TEST(early_destruction, of_a_condition_variable_after_notify_all) {
  static mutex lock;
  struct scene {
    void signal() {
      std::unique_lock guard(lock);
      entered = true;
      changed.wait_for(guard, 2us);
    }
    void wait(bool) {
      poll_until([&] { return entered.load(); });
      const std::lock_guard guard(lock);
      changed.notify_all();
    }
    condition_variable changed;
    std::atomic<bool> entered = false;
  };
  destroy_after_each_wait<scene>();
}

}  // namespace
}  // namespace twill::test
