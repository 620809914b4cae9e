#include <atomic>

#include "setup.hpp"

namespace {

void ping_pong(bench::parameters given) {
  bench::run(given.workers, [&] {
    bench::time_warm(given.size, [](std::size_t trips) {
      const twill::channel<std::size_t> ping;
      const twill::channel<std::size_t> pong;
      auto partner = twill::spawn([&] {
        for (const std::size_t ball : ping) pong.send(ball + 1);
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

void channel(bench::parameters given) {
  bench::run(given.workers, [&] {
    bench::time_warm(given.size, [&](std::size_t values) {
      const twill::channel<std::size_t> queue(given.argument);
      std::atomic<std::size_t> total = 0;
      auto receivers = twill::spawn([&] {
        bench::in_fibers(4, [&](std::size_t) {
          std::size_t sum = 0;
          for (const std::size_t value : queue) sum += value;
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

const bench::workload ping_pong_workload{"ping_pong", ping_pong};
const bench::workload channel_workload{"channel", channel};

}  // namespace
