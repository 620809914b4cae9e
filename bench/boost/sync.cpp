#include <atomic>
#include <boost/fiber/buffered_channel.hpp>
#include <boost/fiber/mutex.hpp>
#include <boost/fiber/unbuffered_channel.hpp>
#include <mutex>

#include "setup.hpp"

namespace {

constexpr auto success = boost::fibers::channel_op_status::success;

void ping_pong(bench::parameters given) {
  bench::run(given.workers, [&] {
    bench::time_warm(given.size, [](std::size_t trips) {
      boost::fibers::unbuffered_channel<std::size_t> ping;
      boost::fibers::unbuffered_channel<std::size_t> pong;
      auto partner = bench::spawn([&] {
        for (std::size_t ball = 0; ping.pop(ball) == success;) pong.push(ball + 1);
      });
      std::size_t ball = 0;
      for (std::size_t i = 0; i < trips; ++i) {
        ping.push(ball);
        pong.pop(ball);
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
      boost::fibers::buffered_channel<std::size_t> queue{given.argument};
      std::atomic<std::size_t> total = 0;
      auto receivers = bench::spawn([&] {
        bench::in_fibers(4, [&](std::size_t) {
          std::size_t sum = 0;
          for (std::size_t value = 0; queue.pop(value) == success;) sum += value;
          total += sum;
        });
      });
      bench::in_fibers(4, [&](std::size_t sender) {
        for (std::size_t value = sender; value < values; value += 4) queue.push(value);
      });
      queue.close();
      receivers.join();
      bench::check(total == bench::sum_below(values), "every value arrived once");
      return values;
    });
  });
}

void mutex(bench::parameters given) {
  bench::run(given.workers, [&] {
    bench::time_warm(given.size, [fibers = given.argument](std::size_t increments) {
      const std::size_t each = increments / fibers + 1;
      boost::fibers::mutex guard;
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
