#include "round.hpp"

#include <algorithm>
#include <string>
#include <thread>

#include <twill/event.hpp>
#include <twill/inspect.hpp>
#include <twill/latch.hpp>

#include "failure.hpp"
#include "fault_driver.hpp"
#include "supervisor.hpp"

namespace soak {
namespace {

void plan_faults(std::uint64_t seed, const std::vector<fault>& faults, dice& choices) {
  std::string text = "soak: in the round of --seed " + std::to_string(seed) + ", with these faults:";
  for (const fault kind : all_faults) {
    const bool planned = choices.one_in(2) && std::ranges::find(faults, kind) != faults.end();
    set_planned(kind, planned);
    if (planned) text.append(" ").append(name_of(kind));
  }
  set_round_description(text + '\n');
}

cast make_cast(runtime_list runtimes, dice& choices) {
  cast roles;
  for (const auto add : {add_channels, add_families, add_files, add_locks, add_server, add_streams}) {
    add(roles, choices);
  }
  add_runtimes(roles, runtimes);
  return roles;
}

// The faults begin once every role has somebody to see it through.
void play(const cast& roles, runtime_list runtimes, dice& choices) {
  twill::latch ready(std::ssize(roles));
  twill::event curtain;
  std::vector<twill::fiber<>> supervisors;
  std::vector<std::jthread> threads;
  for (const auto& part : roles) {
    const bool on_thread =
        part->where == venue::plain_thread || (part->where == venue::anywhere && choices.one_in(10));
    const auto see_through = [&, &part = *part, on_thread, own = choices.split()] {
      ready.count_down();
      curtain.wait();
      on_thread ? perform_on_thread(part, own) : supervise(part, runtimes, own);
    };
    if (on_thread) {
      threads.emplace_back(see_through);
    } else {
      supervisors.push_back(runtimes.front()->spawn({.name = "supervisor"}, see_through));
    }
  }
  ready.wait();
  const fault_driver faults(choices.split());
  curtain.set();
  for (auto& supervisor : supervisors) supervisor.join();
  threads.clear();
}

void add_to(tally& total, const twill::runtime& runtime) {
  const twill::runtime_stats stats = runtime.stats();
  ++(runtime.io() == twill::io_backend::epoll ? total.runtimes_on_epoll : total.runtimes_on_io_uring);
  total.spawned += stats.spawned;
  total.steals += stats.steals;
  total.handoffs += stats.handoffs;
  total.preemptions += stats.preemptions;
}

}  // namespace

void run_round(std::uint64_t seed, const std::vector<fault>& faults, tally& total) {
  dice choices(seed);
  plan_faults(seed, faults, choices);
  std::vector<std::unique_ptr<twill::runtime>> runtimes(choices.pick({1U, 1U, 2U}));
  for (auto& runtime : runtimes) runtime = std::make_unique<twill::runtime>(any_runtime_options(choices));

  const cast roles = make_cast(runtimes, choices);
  play(roles, runtimes, choices);

  // Before a shutdown cancels them. A fiber that never ends is left to the watchdog, which shows where it is.
  while (!twill::snapshot().empty()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  for (const auto& runtime : runtimes) add_to(total, *runtime);
  ++total.rounds;
}

}  // namespace soak
