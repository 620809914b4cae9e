#include <atomic>
#include <mutex>

#include "setup.hpp"

namespace {

// Two fibers pass a number back and forth `size` times.
void ping_pong(bench::parameters given) {
  bench::run(given.workers, [&] {
    bench::time_warm(given.size, [](std::size_t trips) {
      const twill::channel<std::size_t> ping;
      const twill::channel<std::size_t> pong;
      auto partner = twill::spawn([&] {
        while (const auto ball = ping.recv()) pong.send(*ball + 1);
      });
      std::size_t ball = 0;
      for (std::size_t i = 0; i < trips; ++i) {
        ping.send(ball);
        ball = *pong.recv();
      }
      ping.close();
      partner.join();
      bench::check(ball == trips, "the partner returned every ball");
      return trips;
    });
  });
}

// Four senders pass `size` values to four receivers through a channel that holds `argument`.
void channel(bench::parameters given) {
  bench::run(given.workers, [&] {
    bench::time_warm(given.size, [&](std::size_t values) {
      const twill::channel<std::size_t> queue{given.argument};
      std::atomic<std::size_t> total = 0;
      auto receivers = twill::spawn([&] {
        bench::in_fibers(4, [&](std::size_t) {
          std::size_t sum = 0;
          while (const auto value = queue.recv()) sum += *value;
          total += sum;
        });
      });
      bench::in_fibers(4, [&](std::size_t sender) {
        for (std::size_t value = sender; value < values; value += 4) queue.send(value);
      });
      queue.close();
      receivers.join();
      bench::check(total == bench::sum_below(values), "every value arrived once");
      return values;
    });
  });
}

// `argument` fibers share `size` increments under one mutex.
void mutex(bench::parameters given) {
  bench::run(given.workers, [&] {
    bench::time_warm(given.size, [fibers = given.argument](std::size_t increments) {
      const std::size_t each = increments / fibers + 1;
      twill::mutex guard;
      std::size_t counter = 0;
      bench::in_fibers(fibers, [&](std::size_t) {
        for (std::size_t i = 0; i < each; ++i) {
          const std::lock_guard lock{guard};
          ++counter;
        }
      });
      bench::check(counter == each * fibers, "no increment was lost");
      return counter;
    });
  });
}

const bench::workload ping_pong_workload{"ping_pong", ping_pong};
const bench::workload channel_workload{"channel", channel};
const bench::workload mutex_workload{"mutex", mutex};

}  // namespace
