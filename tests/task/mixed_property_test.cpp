// Tasks that use the twins, among fibers and threads that block, under random timeouts and cancellation. Data
// that a lock must protect is not atomic, for ThreadSanitizer to check. A lost wake-up shows as a hang.
#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <numeric>
#include <shared_mutex>

#include <twill/condition_variable.hpp>
#include <twill/select.hpp>
#include <twill/semaphore.hpp>
#include <twill/shared_mutex.hpp>

#include "support/actors.hpp"
#include "task/tasks.hpp"

// NOLINTBEGIN(bugprone-use-after-move): a value that was not sent must still be there.
namespace twill::test {
namespace {

TWILL_WORKER_SUITE(mixed_properties);

constexpr unsigned seeds = 4;
constexpr unsigned crowd = 10;
constexpr unsigned steps = 60;

/// Runs `step` under a timeout that may well pass, one time in three.
task<> maybe_hurried(dice& random, task<> step) {
  try {
    if (random.one_in(3)) step = async_with_timeout(random.moment(), std::move(step));
    co_await step;
  } catch (const timed_out&) {
  }
}

task<> dawdle(dice& random) {
  if (random.one_in(4)) co_await async_yield();
  if (random.one_in(32)) co_await async_sleep_for(random.moment());
}

using step_function = std::function<task<>(unsigned id, dice&)>;

/// Starts a crowd that each repeat `step`. They are the first actors. Of those who block and of those who
/// await, some are tasks and the rest fibers or threads.
void start_crowd(troupe& actors, const step_function& step) {
  for (unsigned id = 0; id < crowd; ++id) {
    const auto script = [&step, id](dice& random) -> task<> {
      for (unsigned done = 0; done < steps; ++done) {
        co_await maybe_hurried(random, step(id, random));
        co_await dawdle(random);
      }
    };
    if (id % 4 == 0 || id % 8 == 3) {
      actors.start_task(script);
    } else {
      actors.start([script](dice& random) { await(script(random)); });
    }
  }
}

void disturb_and_join_crowd(troupe& actors) {
  actors.shuffle_priorities();
  actors.cancel_some(crowd, 3);
  actors.join(crowd);
}

/// Actors with an odd id make the blocking calls, and the others await.
bool blocks(unsigned id) { return id % 2 == 1; }

template <class Lock>
task<bool> take(Lock& lock, unsigned id, dice& random) {
  const bool timed = random.one_in(3);
  if (blocks(id)) co_return timed ? lock.try_lock_for(random.moment()) : (lock.lock(), true);
  if (timed) co_return co_await lock.async_try_lock_for(random.moment());
  co_await lock.async_lock();
  co_return true;
}

template <class Lock>
void check_exclusion(troupe& actors) {
  Lock lock;
  std::atomic<int> expected = 0;
  int sum = 0;
  const step_function step = [&](unsigned id, dice& random) -> task<> {
    if constexpr (std::same_as<Lock, shared_mutex>) {
      if (random.one_in(2)) {
        co_await lock.async_lock_shared();
        const std::shared_lock guard(lock, std::adopt_lock);
        const int before = sum;
        co_await dawdle(random);
        EXPECT_EQ(sum, before);
        co_return;
      }
    }
    const bool taken = co_await take(lock, id, random);
    if (!taken) co_return;
    const std::lock_guard guard(lock, std::adopt_lock);
    if constexpr (std::same_as<Lock, recursive_mutex>) {
      EXPECT_TRUE(co_await take(lock, id, random));
      lock.unlock();
    }
    const int before = sum;
    co_await dawdle(random);
    sum = before + 1;
    expected.fetch_add(1, detail::relaxed);
  };
  start_crowd(actors, step);
  disturb_and_join_crowd(actors);
  EXPECT_EQ(sum, expected);
  EXPECT_GT(sum, 0);
  EXPECT_TRUE(std::unique_lock(lock, std::try_to_lock).owns_lock());
}

TEST_P(mixed_properties, each_lock_admits_one_writer_at_a_time_and_ends_free) {
  for_each_troupe(GetParam(), seeds, check_exclusion<mutex>);
  for_each_troupe(GetParam(), seeds / 2, check_exclusion<recursive_mutex>);
  for_each_troupe(GetParam(), seeds / 2, check_exclusion<shared_mutex>);
}

TEST_P(mixed_properties, every_permit_is_accounted_for) {
  for_each_troupe(GetParam(), seeds, [](troupe& actors) {
    constexpr int total = 2;
    semaphore permits(total);
    std::atomic<int> inside = 0;
    const step_function step = [&](unsigned id, dice& random) -> task<> {
      if (blocks(id)) {
        permits.acquire();
      } else {
        co_await permits.async_acquire();
      }
      EXPECT_LT(inside.fetch_add(1, detail::relaxed), total);
      const shield until_released;
      co_await dawdle(random);
      inside.fetch_sub(1, detail::relaxed);
      permits.release();
    };
    start_crowd(actors, step);
    disturb_and_join_crowd(actors);
    int left = 0;
    while (permits.try_acquire()) ++left;
    EXPECT_EQ(left, total);
  });
}

// Each item has one notification, and the next is not made until it is taken. The crowd leaves the item alone
// unless its wait reports success, so a notification that one of them swallowed would strand it.
TEST_P(mixed_properties, no_notification_is_swallowed) {
  for_each_troupe(GetParam(), seeds / 2, [](troupe& actors) {
    mutex lock;
    condition_variable filled;
    semaphore emptied(0);
    bool closed = false;
    unsigned item = 0;
    unsigned sum = 0;
    const auto take_item = [&] {
      if (item == 0) return;
      sum += std::exchange(item, 0);
      emptied.release();
    };
    const step_function step = [&](unsigned id, dice& random) -> task<> {
      co_await lock.async_lock();
      std::unique_lock guard(lock, std::adopt_lock);
      std::cv_status status{};
      if (blocks(id)) {
        status = filled.wait_for(guard, random.moment());
      } else {
        status = co_await filled.async_wait_for(guard, random.moment());
      }
      if (status == std::cv_status::no_timeout) take_item();
    };
    start_crowd(actors, step);
    actors.start_task([&](dice&) -> task<> {
      std::unique_lock guard(lock);
      co_await filled.async_wait(guard, [&] {
        take_item();
        return closed;
      });
    });
    actors.start([&](dice&) {
      for (unsigned next = 1; next <= steps; ++next) {
        std::unique_lock guard(lock);
        item = next;
        guard.unlock();
        filled.notify_one();
        emptied.acquire();
      }
      const std::lock_guard guard(lock);
      closed = true;
      filled.notify_all();
    });
    disturb_and_join_crowd(actors);
    actors.join();
    EXPECT_EQ(sum, steps * (steps + 1) / 2);
  });
}

/// Two channels, and a ledger for each actor of the calls that took effect.
class market {
 public:
  static constexpr unsigned lanes = 2;
  static constexpr unsigned members = crowd + 2 * lanes;

  explicit market(std::size_t capacity) : queues_{channel<parcel>(0), channel<parcel>(capacity)} {}

  task<> trade(unsigned id, dice& random) {
    const unsigned lane = random.below(lanes);
    const channel<parcel>& queue = queues_.at(lane);
    const unsigned form = random.below(5);
    const auto timeout = random.one_in(2) ? random.moment() : std::chrono::microseconds::max();
    if (form < 2) {
      std::optional<parcel> got;
      if (blocks(id)) {
        got = queue.recv_for(timeout);
      } else {
        got = co_await queue.async_recv_for(timeout);
      }
      co_return note_received(id, lane, got);
    }
    offer value(*this, id, lane);
    if (form == 4) {
      auto give = on_send(queue, std::move(value.held), [&](bool sent) { value.sent = sent; });
      auto get = on_recv(queues_.at(1 - lane),
                         [&](const std::optional<parcel>& got) { note_received(id, 1 - lane, got); });
      auto late = on_timeout(timeout, [] {});
      if (blocks(id)) {
        select(std::move(give), std::move(get), std::move(late));
      } else {
        co_await async_select(give, get, late);
      }
    } else if (blocks(id)) {
      value.sent = queue.send_for(std::move(value.held), timeout) == send_status::sent;
    } else {
      const send_status status = co_await queue.async_send_for(std::move(value.held), timeout);
      value.sent = status == send_status::sent;
    }
  }

  /// Keeps giving or taking until the close, since the crowd may all wait on one side. It never times out.
  task<> keep_moving(unsigned id, dice& random) {
    const unsigned lane = id % lanes;
    for (bool open = true; open;) {
      co_await async_sleep_for(random.moment());
      if (id < crowd + lanes) {
        offer value(*this, id, lane);
        value.sent = co_await queues_.at(lane).async_send(std::move(value.held));
        open = value.sent;
      } else {
        const std::optional<parcel> got = co_await queues_.at(lane).async_recv();
        note_received(id, lane, got);
        open = got.has_value();
      }
    }
  }

  void close() const {
    for (const channel<parcel>& queue : queues_) queue.close();
  }

  void check(unsigned lane) const {
    std::vector<ticket> sent;
    std::vector<ticket> received;
    for (const ledger& book : books_) {
      sent.insert(sent.end(), book.sent.at(lane).begin(), book.sent.at(lane).end());
      std::map<unsigned, unsigned> next_from;
      for (const auto& [sender, serial] : book.received.at(lane)) {
        EXPECT_GE(serial, std::exchange(next_from[sender], serial + 1)) << "out of order";
        received.emplace_back(sender, serial);
      }
    }
    std::sort(sent.begin(), sent.end());
    std::sort(received.begin(), received.end());
    EXPECT_FALSE(sent.empty());
    EXPECT_TRUE(sent == received) << sent.size() << " were sent and " << received.size() << " received";
  }

 private:
  using ticket = std::pair<unsigned, unsigned>;  // The sender, and its serial number.
  using parcel = std::unique_ptr<ticket>;

  struct ledger {
    unsigned serial = 0;
    std::array<std::vector<ticket>, lanes> sent;
    std::array<std::vector<ticket>, lanes> received;
  };

  /// A value that must be gone if it was sent, and otherwise untouched.
  struct offer {
    offer(market& place, unsigned id, unsigned lane)
        : log(place.books_.at(id).sent.at(lane)), label(id, place.books_.at(id).serial++) {}
    ~offer() {
      EXPECT_TRUE(sent ? held == nullptr : held != nullptr && *held == label);
      if (sent) log.push_back(label);
    }

    std::vector<ticket>& log;
    ticket label;
    parcel held = std::make_unique<ticket>(label);
    bool sent = false;
  };

  void note_received(unsigned id, unsigned lane, const std::optional<parcel>& got) {
    if (got) books_.at(id).received.at(lane).push_back(**got);
  }

  std::array<channel<parcel>, lanes> queues_;
  std::array<ledger, members> books_;
};

TEST_P(mixed_properties, every_value_arrives_once_and_in_order_through_channels_and_select) {
  unsigned trial = 0;
  for_each_troupe(GetParam(), seeds, [&](troupe& actors) {
    market place(trial++ / 2);
    const step_function step = [&](unsigned id, dice& random) { return place.trade(id, random); };
    start_crowd(actors, step);
    for (unsigned id = crowd; id < market::members; ++id) {
      actors.start_task([&, id](dice& random) { return place.keep_moving(id, random); });
    }
    disturb_and_join_crowd(actors);
    place.close();
    actors.join();
    for (unsigned lane = 0; lane < market::lanes; ++lane) place.check(lane);
  });
}

}  // namespace
}  // namespace twill::test
// NOLINTEND(bugprone-use-after-move)
