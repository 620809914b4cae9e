// The workloads of spawn.cpp, channel.cpp and memory.cpp, as tasks.
#include <algorithm>
#include <array>
#include <atomic>

#include "setup.hpp"

namespace tasks {
namespace {

// Times `body(size)` as a spawned task. Its joiner sleeps meanwhile.
template <class Body>
auto as_task(Body body) {
  return [body](std::size_t size) {
    twill::spawn(body(size)).join();
    return size;
  };
}

twill::task<std::size_t> identity(std::size_t value) { co_return value; }

twill::task<> spawn_and_join(std::size_t count) {
  std::size_t sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += co_await twill::spawn(identity(i)).async_join();
  bench::check(sum == bench::sum_below(count), "every task ran once");
}

twill::task<std::size_t> sum_tree(std::size_t first, std::size_t leaves) {
  if (leaves == 1) co_return first;
  const std::size_t step = (leaves + 9) / 10;
  std::array<twill::fiber<std::size_t>, 10> children;
  std::size_t count = 0;
  for (std::size_t offset = 0; offset < leaves; offset += step) {
    children[count++] = twill::spawn(sum_tree, first + offset, std::min(step, leaves - offset));
  }
  std::size_t sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += co_await children[i].async_join();
  co_return sum;
}

twill::task<> skynet(std::size_t leaves) {
  const std::size_t sum = co_await sum_tree(0, leaves);
  bench::check(sum == bench::sum_below(leaves), "the leaves add up");
}

twill::task<> return_balls(twill::channel<std::size_t> ping, twill::channel<std::size_t> pong) {
  while (const auto ball = co_await ping.async_recv()) co_await pong.async_send(*ball + 1);
}

twill::task<> ping_pong(std::size_t trips) {
  const twill::channel<std::size_t> ping;
  const twill::channel<std::size_t> pong;
  auto partner = twill::spawn(return_balls(ping, pong));
  std::size_t ball = 0;
  for (std::size_t i = 0; i < trips; ++i) {
    co_await ping.async_send(ball);
    ball = *co_await pong.async_recv();
  }
  ping.close();
  co_await partner.async_join();
  bench::check(ball == trips, "the partner returned every ball");
}

struct car_park {
  twill::latch started;
  twill::latch ended;
  twill::event release{};
  std::atomic<std::size_t> woken = 0;
};

twill::task<> stay(car_park& shared) {
  shared.started.count_down();
  co_await shared.release.async_wait();
  ++shared.woken;
  shared.ended.count_down();
}

void park(bench::parameters given) {
  const auto count = static_cast<std::ptrdiff_t>(given.size);
  car_park shared{twill::latch(count), twill::latch(count)};
  twill::runtime runtime{{.workers = given.workers}};

  bench::checkpoint("empty");
  runtime.run([&] {
    for (std::size_t i = 0; i < given.size; ++i) twill::go(stay(shared));
  });
  shared.started.wait();
  bench::checkpoint("parked");
  bench::check(shared.woken == 0, "the tasks stayed parked");
  shared.release.set();
  shared.ended.wait();
  bench::checkpoint("ended");
}

template <twill::task<> (*Body)(std::size_t)>
void warm(bench::parameters given) {
  bench::run(given.workers, [&] { bench::time_warm(given.size, as_task(Body)); });
}

template <twill::task<> (*Body)(std::size_t)>
void cold(bench::parameters given) {
  bench::run(given.workers, [&] { bench::time_cold(given.size, as_task(Body)); });
}

const bench::workload spawn_join_workload{"task_spawn_join", warm<spawn_and_join>};
const bench::workload skynet_workload{"task_skynet", cold<skynet>};
const bench::workload ping_pong_workload{"task_ping_pong", warm<ping_pong>};
const bench::workload park_workload{"task_park", park};

}  // namespace
}  // namespace tasks
