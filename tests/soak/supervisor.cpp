#include "supervisor.hpp"

#include <thread>

#include <twill/this_fiber.hpp>

#include "failure.hpp"
#include "injector.hpp"

namespace soak {
namespace {

constexpr unsigned most_steps_at_a_time = 60;

std::atomic<std::uint64_t> whole_steps{0};

// Some waits are left alone, since an interruption would hide a lost wake-up.
bool wants_timeout(dice& choices) { return is_planned(fault::cancellation) && choices.one_in(6); }

void take_step(role& part, dice& choices) {
  choices.one_in(6) ? twill::await(part.async_step(choices)) : part.step(choices);
}

void perform(role& part, dice choices) {
  for (unsigned left = 1 + choices.below(most_steps_at_a_time); left != 0 && !part.finished(); --left) {
    try {
      wants_timeout(choices) ? twill::with_timeout(choices.moment(), [&] { take_step(part, choices); })
                             : take_step(part, choices);
      whole_steps.fetch_add(1, relaxed);
    } catch (const twill::timed_out&) {
      count_strike(fault::cancellation);
    }
  }
}

twill::task<> async_perform(role& part, dice choices) {
  for (unsigned left = 1 + choices.below(most_steps_at_a_time); left != 0 && !part.finished(); --left) {
    try {
      if (wants_timeout(choices)) {
        co_await twill::async_with_timeout(choices.moment(), part.async_step(choices));
      } else if (choices.one_in(6)) {
        part.step(choices);
      } else {
        co_await part.async_step(choices);
      }
      whole_steps.fetch_add(1, relaxed);
    } catch (const twill::timed_out&) {
      count_strike(fault::cancellation);
    }
  }
}

twill::fiber<> start(role& part, twill::runtime& runtime, dice& choices) {
  const bool as_task = choices.one_in(3);
  twill::fiber_options options = as_task ? any_task_options(choices) : any_fiber_options(choices);
  options.name = part.name;
  return as_task ? runtime.spawn(options, async_perform(part, choices.split()))
                 : runtime.spawn(options, perform, std::ref(part), choices.split());
}

// Returns whether it cancelled the fiber.
bool meddle_with(const twill::fiber<>& performer, dice& choices) {
  try {
    if (choices.one_in(8)) performer.set_priority(choices.pick({0, 50, 99, twill::background}));
    if (!is_planned(fault::cancellation) || choices.one_in(4) || performer.wait_for(choices.moment())) {
      return false;
    }
  } catch (...) {
    excuse_shortage();
    return false;
  }
  performer.cancel();
  count_strike(fault::cancellation);
  return true;
}

// Retrying at once would keep the CPU from the thread that ends the shortage. With the hooks this parks a
// fiber, and unlike twill's own sleep it does not throw.
void back_off(dice& choices) { std::this_thread::sleep_for(choices.moment()); }

}  // namespace

void supervise(role& part, runtime_list runtimes, dice choices) {
  while (!part.finished()) {
    bool cancelled = false;
    try {
      twill::fiber<> performer = start(part, *runtimes[choices.next() % runtimes.size()], choices);
      cancelled = meddle_with(performer, choices);
      performer.join();
    } catch (const twill::fiber_cancelled&) {
      require(cancelled, "only a fiber that was cancelled ends so");
    } catch (...) {
      excuse_shortage();
      back_off(choices);
    }
  }
}

void perform_on_thread(role& part, dice choices) {
  while (!part.finished()) {
    try {
      perform(part, choices.split());
    } catch (...) {
      excuse_shortage();
      back_off(choices);
    }
  }
}

std::uint64_t steps_taken() noexcept { return whole_steps.load(relaxed); }

}  // namespace soak
