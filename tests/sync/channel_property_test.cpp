#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include <twill/channel.hpp>
#include <twill/select.hpp>

#include "support/actors.hpp"
#include "support/runtimes.hpp"

// NOLINTBEGIN(bugprone-use-after-move): a value that was not sent must still be there.
namespace twill::test {
namespace {

using namespace std::chrono_literals;

struct ticket {
  unsigned sender;
  unsigned serial;
  auto operator<=>(const ticket&) const = default;
};
using parcel = std::unique_ptr<ticket>;

constexpr unsigned lanes = 2;
constexpr unsigned traders = 8;
constexpr unsigned steps = 60;

/// What one actor did, in order, on each channel.
struct ledger {
  std::array<std::vector<ticket>, lanes> sent;
  std::array<std::vector<ticket>, lanes> received;
};

channel<parcel> any_channel(dice& random) {
  constexpr std::size_t capacities[] = {0, 0, 1, 3};
  return random.one_in(6) ? channel<parcel>(unbounded) : channel<parcel>(capacities[random.below(4)]);
}

/// Makes calls on two channels in every way there is, and keeps a ledger of those that took effect.
class trader {
 public:
  trader(const std::array<channel<parcel>, lanes>& queues, ledger& book, unsigned id, dice& random)
      : queues_(queues), book_(book), id_(id), random_(random) {}

  void step() {
    const unsigned lane = random_.below(lanes);
    const unsigned kind = random_.below(3);
    const auto call = [&] { kind == 0 ? send(lane) : kind == 1 ? receive(lane) : choose(lane); };
    if (random_.one_in(3)) {
      hurried(random_, call);
    } else {
      call();
    }
  }

  void send(unsigned lane) {
    offer([&](parcel& value) {
      const channel<parcel>& to = queues_.at(lane);
      const unsigned form = random_.below(4);
      const bool sent = form == 0   ? to.try_send(std::move(value)) == send_status::sent
                        : form == 1 ? to.send_for(std::move(value), random_.moment()) == send_status::sent
                                    : to.send(std::move(value));
      return sent ? lane : lanes;
    });
  }

  void receive(unsigned lane) {
    const channel<parcel>& from = queues_.at(lane);
    const unsigned form = random_.below(4);
    note(lane, form == 0 ? from.try_recv() : form == 1 ? from.recv_for(random_.moment()) : from.recv());
  }

  void choose(unsigned lane) {
    offer([&](parcel& value) {
      const unsigned other = 1 - lane;
      unsigned sent_on = lanes;
      const auto note_send = [&](unsigned on) { return [&, on](bool sent) { sent_on = sent ? on : lanes; }; };
      const auto note_recv = [&](unsigned on) {
        return [&, on](const std::optional<parcel>& got) { note(on, got); };
      };
      const bool sends = random_.one_in(2);
      select(on_send(queues_.at(lane), std::move(value), note_send(lane)).when(sends),
             on_recv(queues_.at(lane), note_recv(lane)).when(!sends || random_.one_in(2)),
             on_send(queues_.at(other), std::move(value), note_send(other)).when(random_.one_in(2)),
             on_recv(queues_.at(other), note_recv(other)).when(random_.one_in(2)),
             on_timeout(random_.moment(), [] {}).when(random_.one_in(3)),
             otherwise([] {}).when(random_.one_in(6)));
      return sent_on;
    });
  }

  void note(unsigned lane, const std::optional<parcel>& got) {
    if (got) book_.received.at(lane).push_back(**got);
  }

 private:
  /// `call(value)` returns the lane on which it sent the value, or `lanes`.
  template <class Call>
  void offer(Call call) {
    const ticket label{id_, serial_++};
    parcel value = std::make_unique<ticket>(label);
    unsigned lane = lanes;
    try {
      lane = call(value);
    } catch (const cancelled&) {
      EXPECT_TRUE(value && *value == label) << "a cancelled send took the value";
      throw;
    }
    EXPECT_EQ(value == nullptr, lane != lanes);
    if (lane != lanes) book_.sent.at(lane).push_back(label);
  }

  const std::array<channel<parcel>, lanes>& queues_;
  ledger& book_;
  unsigned id_;
  dice& random_;
  unsigned serial_ = 0;
};

void check_ledgers(const std::vector<ledger>& books, unsigned lane) {
  std::vector<ticket> sent;
  std::vector<ticket> received;
  for (const ledger& book : books) {
    sent.insert(sent.end(), book.sent.at(lane).begin(), book.sent.at(lane).end());
    std::map<unsigned, unsigned> next_from;
    for (const ticket& got : book.received.at(lane)) {
      EXPECT_GE(got.serial, std::exchange(next_from[got.sender], got.serial + 1)) << "out of order";
      received.push_back(got);
    }
  }
  std::sort(sent.begin(), sent.end());
  std::sort(received.begin(), received.end());
  EXPECT_TRUE(sent == received) << sent.size() << " were sent and " << received.size() << " received";
}

TWILL_WORKER_SUITE(channel_properties);

// Traders may all end up waiting on one side, so two helpers for each channel keep taking and giving until
// the close. They never time out, so a wake-up that is lost hangs the test.
TEST_P(channel_properties, every_value_arrives_once_and_in_order_and_nobody_stays_parked) {
  unsigned trial = 0;
  std::size_t delivered = 0;
  for_each_troupe(GetParam(), 8, [&](troupe& actors) {
    dice random(++trial);
    const std::array<channel<parcel>, lanes> queues{any_channel(random), any_channel(random)};
    std::vector<ledger> books(traders + 2 * lanes);
    for (unsigned id = 0; id < traders; ++id) {
      actors.start([&, id, closes = id == 0 && random.one_in(3)](dice& own) {
        trader self(queues, books[id], id, own);
        for (unsigned step = 0; step < steps; ++step) {
          self.step();
          actors.dawdle(own);
          if (closes && step == steps / 2) queues[0].close();
        }
      });
    }
    for (unsigned id = traders; id < traders + 2 * lanes; ++id) {
      actors.start([&, id](dice& own) {
        const unsigned lane = id % lanes;
        for (unsigned serial = 0;; ++serial) {
          this_fiber::sleep_for(50us + own.moment());
          if (id < traders + lanes) {
            if (!queues.at(lane).send(std::make_unique<ticket>(ticket{id, serial}))) return;
            books[id].sent.at(lane).push_back({id, serial});
          } else if (const std::optional<parcel> got = queues.at(lane).recv()) {
            books[id].received.at(lane).push_back(**got);
          } else {
            return;
          }
        }
      });
    }
    actors.shuffle_priorities();
    actors.cancel_some(traders, 3);
    actors.join(traders);
    for (const channel<parcel>& queue : queues) queue.close();
    actors.join();
    for (unsigned lane = 0; lane < lanes; ++lane) {
      EXPECT_TRUE(queues.at(lane).empty());
      check_ledgers(books, lane);
    }
    for (unsigned id = 0; id < traders; ++id) delivered += books[id].sent[0].size();
  });
  EXPECT_GT(delivered, 100U);
}

// With nobody to keep things moving, the last receiver ends only if every sent value woke somebody.
TEST_P(channel_properties, impatient_receivers_never_swallow_a_wake_up) {
  unsigned trial = 0;
  for_each_troupe(GetParam(), 6, [&](troupe& actors) {
    constexpr int values = 150;
    const channel<int> queue(trial++ / 2 % 3);
    const channel<int> receipts(unbounded);
    const channel<int> silent;
    const auto acknowledge = [&](std::optional<int> value) {
      if (value) receipts.send(*value);
    };
    for (unsigned id = 0; id < 4; ++id) {
      actors.start([&](dice& own) {
        for (unsigned step = 0; step < steps; ++step) {
          acknowledge(queue.recv_for(own.moment()));
          hurried(own, [&] { select(on_recv(queue, acknowledge), on_recv(silent, acknowledge)); });
        }
      });
    }
    actors.start([&](dice&) {
      for (const int value : queue) receipts.send(value);
    });
    actors.start([&](dice& own) {
      for (int value = 0; value < values; ++value) {
        queue.send(value);
        EXPECT_EQ(receipts.recv(), value);
        actors.dawdle(own);
      }
      queue.close();
    });
    actors.shuffle_priorities();
    actors.cancel_some(4, 2);
    actors.join();
    EXPECT_TRUE(receipts.empty());
  });
}

// The resident's runs are long enough to make its thread the home of the channel's lock, so that visitors
// have to evict it while it carries on.
TEST_P(channel_properties, visitors_lose_nothing_to_an_actor_that_mostly_has_the_channel_to_itself) {
  for_each_troupe(GetParam(), 1, [](troupe& actors) {
    constexpr unsigned visitors = 2;
    const channel<unsigned> queue(1 + visitors);
    const channel<bool> invitations(unbounded);
    std::array<unsigned, 1 + visitors> balances{};
    for (unsigned id = 1; id <= visitors; ++id) {
      actors.start([&, id](dice& own) {
        while (invitations.recv()) {
          const unsigned value = own.below(1000);
          queue.send(value);
          balances.at(id) += value;
          select(on_recv(queue, [&](std::optional<unsigned> got) { balances.at(id) -= *got; }));
        }
      });
    }
    actors.start([&](dice&) {
      for (unsigned turn = 1; turn < 9'000; ++turn) {
        queue.send(turn);
        balances[0] += turn - *queue.recv();
        if (turn == 2'500 || turn == 8'000) invitations << true << true << true;
      }
      invitations.close();
    });
    actors.join();
    EXPECT_TRUE(queue.empty());
    EXPECT_EQ(balances[0] + balances[1] + balances[2], 0U);
  });
}

TEST(channel_model, calls_that_do_not_wait_behave_as_on_a_deque) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    dice random(seed);
    const std::size_t capacity = random.below(300);
    const channel<int> queue(capacity);
    std::deque<int> model;
    bool closed = false;
    for (int step = 0; step < 2000; ++step) {
      const bool filling = step / 400 % 2 == 0;
      if (random.one_in(5) != filling) {
        const send_status expected = closed                     ? send_status::closed
                                     : model.size() == capacity ? send_status::full
                                                                : send_status::sent;
        ASSERT_EQ(random.one_in(2) ? queue.try_send(step) : queue.send_for(step, 0s), expected) << seed;
        if (expected == send_status::sent) model.push_back(step);
      } else {
        const std::optional<int> expected = model.empty() ? std::nullopt : std::optional(model.front());
        ASSERT_EQ(random.one_in(2) ? queue.try_recv() : queue.recv_for(0s), expected) << seed;
        if (expected) model.pop_front();
      }
      if (random.one_in(3000)) {
        queue.close();
        closed = true;
      }
      ASSERT_EQ(queue.size(), model.size()) << seed;
    }
  }
}

}  // namespace
}  // namespace twill::test
// NOLINTEND(bugprone-use-after-move)
