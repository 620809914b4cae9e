// What happens to the runtimes themselves: workers get stuck, come and go, and other runtimes start and shut
// down with fibers parked in them.
#include <unistd.h>

#include <twill/channel.hpp>
#include <twill/hooks.hpp>
#include <twill/this_fiber.hpp>
#include <twill/unix_socket.hpp>

#include "failure.hpp"
#include "role.hpp"

namespace soak {
namespace {

/// Holds its worker for longer than the shorter time slices, computing or in a system call.
class hog final : public repeated_role {
 public:
  hog() : repeated_role("hog", 6, venue::fiber_or_task) {}

  void step(dice& choices) override {
    twill::this_fiber::sleep_for(choices.moment());
    const unsigned microseconds = choices.below(4000);
    if (choices.one_in(2)) {
      const twill::without_hooks plain;
      usleep(microseconds);
    } else {
      compute_until(twill::clock::now() + std::chrono::microseconds(microseconds), choices);
    }
    --left_;
  }

 private:
  // Mostly in the program's own code, where a preemption can land.
  static void compute_until(twill::clock::time_point end, dice& choices) {
    while (twill::clock::now() < end) {
      while (!choices.one_in(500)) {
      }
    }
  }
};

class resizer final : public repeated_role {
 public:
  explicit resizer(runtime_list runtimes) : repeated_role("resizer", 6), runtimes_(runtimes) {}

  void step(dice& choices) override {
    twill::this_fiber::sleep_for(8 * choices.moment());
    twill::runtime& runtime = *runtimes_[choices.next() % runtimes_.size()];
    const unsigned workers = choices.pick({1U, 2U, 4U});
    runtime.set_workers(workers);
    require(runtime.stats().workers == workers, "set_workers takes effect");
    --left_;
  }

 private:
  runtime_list runtimes_;
};

twill::task<> async_wait_for_ever(twill::channel<int> silent, tenant) { co_await silent.async_recv(); }

void wait_for_ever(dice choices, const twill::channel<int>& silent, const tenant&) {
  if (choices.one_in(3)) twill::this_fiber::sleep_for(std::chrono::hours(1));
  if (choices.one_in(2)) silent.recv();
  char byte = 0;
  twill::unix_stream::pair().first.read({&byte, 1});
}

/// Starts a runtime, leaves fibers and tasks in it that wait for ever, and destroys it.
class landlord final : public repeated_role {
 public:
  landlord() : repeated_role("landlord", 3, venue::plain_thread) {}
  ~landlord() override { check_gone(); }

  void step(dice& choices) override {
    check_gone();
    const twill::channel<int> silent;
    twill::runtime runtime(any_runtime_options(choices));
    runtime.run([&] {
      for (unsigned count = 0; count < 4; ++count) {
        twill::go(any_fiber_options(choices), wait_for_ever, choices.split(), silent, tenant(alive_));
        twill::go(any_task_options(choices), async_wait_for_ever(silent, tenant(alive_)));
      }
    });
    twill::this_fiber::sleep_for(choices.moment());
    --left_;
  }

 private:
  void check_gone() const { require(alive_.load(relaxed) == 0, "a shutdown unwinds every fiber"); }

  std::atomic<int> alive_{0};
};

}  // namespace

void add_runtimes(cast& roles, runtime_list runtimes) {
  roles.push_back(std::make_unique<hog>());
  roles.push_back(std::make_unique<hog>());
  roles.push_back(std::make_unique<resizer>(runtimes));
  roles.push_back(std::make_unique<landlord>());
}

}  // namespace soak
