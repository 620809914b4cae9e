#include <atomic>
#include <utility>

#include "setup.hpp"

namespace {

// Serves the ball `trips` times to a partner that `spawn` starts.
template <class Spawn>
std::size_t play(std::size_t trips, Spawn spawn) {
  const twill::channel<std::size_t> ping;
  const twill::channel<std::size_t> pong;
  auto partner = spawn([ping, pong] {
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
}

void ping_pong(bench::parameters given) {
  const auto spawn = [](auto body) { return twill::spawn(std::move(body)); };
  bench::run(given.workers,
             [&] { bench::time_warm(given.size, [&](std::size_t trips) { return play(trips, spawn); }); });
}

// On one worker both players have the same stack, so each switch copies frames out and in.
void shared_ping_pong(bench::parameters given) {
  const auto spawn = [](auto body) { return twill::spawn({.shared_stack = true}, std::move(body)); };
  bench::run(given.workers, [&] {
    bench::time_warm(given.size,
                     [&](std::size_t trips) { return spawn([=] { return play(trips, spawn); }).join(); });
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
const bench::workload shared_ping_pong_workload{"shared_ping_pong", shared_ping_pong};
const bench::workload channel_workload{"channel", channel};

}  // namespace
