// Prints the schedule of each of 30 seeds on a line. With an argument it first moves every address and id.
#include <iostream>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <vector>

#include <twill/channel.hpp>
#include <twill/mutex.hpp>
#include <twill/runtime.hpp>
#include <twill/select.hpp>
#include <twill/shared_mutex.hpp>
#include <twill/simulate.hpp>
#include <twill/this_fiber.hpp>

namespace {

using namespace std::chrono_literals;
using namespace twill;

/// Trades values, and ends in two deadlocks, so that their report and their unwinding count too.
void trade_then_deadlock() {
  const channel<int> left(1);
  const channel<int> right(1);
  shared_mutex table;
  mutex locks[4];
  const auto trade = [&](int self) {
    const auto show = [](std::optional<int> value) { std::cout << " got " << *value; };
    for (int round = 0; round < 4; ++round) {
      select(on_recv(left, show), on_recv(right, show), on_send(left, self, [](bool) {}),
             on_send(right, round, [](bool) {}), on_timeout(1ms, [] {}));
      round % 2 == 0 ? void(std::shared_lock(table).mutex()) : void(std::unique_lock(table).mutex());
      this_fiber::sleep_for(1ms);
    }
    const std::lock_guard own(locks[self]);
    this_fiber::sleep_for(1s);
    const std::lock_guard other(locks[self ^ 1]);
  };
  std::vector<fiber<>> traders;
  traders.reserve(4);
  for (int self = 0; self < 4; ++self) {
    traders.push_back(spawn({.priority = self == 3 ? 10 : 99, .shared_stack = self == 1}, trade, self));
  }
  traders.front().join();
}

// Leaves the pools' free lists out of order.
void disturb() {
  runtime other({.workers = 2});
  std::vector<fiber<std::string>> fibers(500);
  for (std::size_t i = 0; i < fibers.size(); ++i)
    fibers[i] = other.spawn([i] { return std::string(i, '.'); });
  for (std::size_t i = 0; i < fibers.size(); ++i) fibers[i * 7 % fibers.size()].join();
}

}  // namespace

int main(int argc, char**) {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    if (argc > 1 && seed % 10 == 0) disturb();
    std::map<fiber_id, std::size_t> numbers;
    const auto print = [&](const runtime_event& event) {
      if (event.kind != event_kind::run) return;
      std::cout << ' ' << numbers.emplace(event.fiber, numbers.size()).first->second << '@'
                << clock::now().time_since_epoch().count();
    };
    try {
      simulate(seed, trade_then_deadlock, {.longest_step = seed % 3 * 100us, .observer = print});
    } catch (const deadlock& stuck) {
      const std::string report = stuck.what();
      for (const char letter : report.substr(0, report.rfind('\n')))
        std::cout << (letter == '\n' ? ' ' : letter);
    }
    std::cout << '\n';
  }
}
