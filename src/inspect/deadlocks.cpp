// A first pass over glances finds what looks like cycles. A second holds all their members still at once and
// reads their waits again, so that it reports only cycles that existed as a whole at one instant. Since a
// member can release nothing while it waits, those are for ever.
#include "inspect/deadlocks.hpp"

#include <algorithm>
#include <list>
#include <mutex>
#include <unordered_map>

#include <twill/detail/scheduler/join.hpp>
#include <twill/inspect.hpp>

#include "inspect/unwinder.hpp"
#include "scheduler/wait_graph.hpp"

namespace twill::detail {
namespace {

// A lock that is busy this often belongs to no deadlock.
constexpr int most_tries = 200;

bool is_candidate(const fiber_record& who) { return is_untimed_lock_or_join(who.word.load(acquire)); }

// Keeps waiters inside their waits, and so what they wait on alive. They must be in a census's order, which
// is the one that runtimes are paused in.
class standstill {
 public:
  explicit standstill(std::span<const found_fiber> waiters) {
    const runtime_core* paused = nullptr;
    for (const found_fiber& one : waiters) {
      if (one.runtime != paused) pauses_.emplace_back(*one.runtime);
      paused = one.runtime;
    }
    for (const found_fiber& one : waiters) {
      if (one.runtime == nullptr) {
        // Its holder may be waiting for a gate.
        if (!threads_.emplace_back(one.record->lock, std::try_to_lock)) {
          complete = false;
          continue;
        }
        if (!is_blocked(*one.record)) continue;
      }
      if (is_suspended(one) && is_candidate(*one.record)) held.push_back({one, reason_of(*one.record)});
    }
  }

  std::vector<stuck_waiter> held;
  bool complete = true;

 private:
  std::list<runtime_pause> pauses_;
  std::vector<std::unique_lock<spin_lock>> threads_;
};

std::vector<found_fiber> find_suspects(std::span<const found_fiber> waiters) {
  wait_graph graph;
  std::vector<found_fiber> witnesses;  // One waiter for each lock.
  for (const found_fiber& one : waiters) {
    const wait_reason reason = reason_of(*one.record);
    if (!graph.add_wait(*one.record, reason)) continue;
    if (reason.kind == &join_operation::kind) {
      graph.add_blocker(reason, static_cast<const fiber_record*>(reason.resource));
    } else {
      witnesses.push_back(one);
    }
  }
  backoff wait;
  for (int tries = 0; tries < most_tries; ++tries, wait.pause()) {
    standstill still(witnesses);
    for (const stuck_waiter& one : still.held) still.complete &= graph.ask_for_blockers(one.reason);
    if (still.complete) break;
  }

  std::vector<const fiber_record*> members;
  for (const auto& cycle : graph.cycles()) members.insert(members.end(), cycle.begin(), cycle.end());
  std::ranges::sort(members);
  std::vector<found_fiber> suspects;
  std::ranges::copy_if(waiters, std::back_inserter(suspects), [&](const found_fiber& one) {
    return std::ranges::binary_search(members, one.record);
  });
  return suspects;
}

std::vector<wait_cycle> confirm(standstill& still) {
  wait_graph graph;
  std::unordered_map<const fiber_record*, stuck_waiter> by_record;
  for (const stuck_waiter& one : still.held) {
    by_record.emplace(one.record, one);
    if (graph.add_wait(*one.record, one.reason)) still.complete &= graph.ask_for_blockers(one.reason);
  }
  std::vector<wait_cycle> cycles;
  for (const auto& records : graph.cycles()) {
    // Nobody can start a new wait, so one that is still armed has been all along.
    if (!std::ranges::all_of(records, [](const fiber_record* one) { return is_candidate(*one); })) continue;
    wait_cycle& cycle = cycles.emplace_back();
    for (const fiber_record* const one : records) cycle.push_back(by_record.at(one));
    const auto rank = [](const stuck_waiter& one) { return std::pair(one.runtime == nullptr, one.id); };
    std::ranges::rotate(cycle, std::ranges::min_element(cycle, {}, rank));
  }
  std::ranges::sort(cycles, {}, [](const wait_cycle& cycle) { return cycle.front().id; });
  return cycles;
}

std::unordered_map<std::uint64_t, fiber_info> describe_members(const std::vector<wait_cycle>& cycles) {
  std::unordered_map<std::uint64_t, fiber_info> infos;
  std::vector<found_fiber> fibers;
  for (const wait_cycle& cycle : cycles) {
    for (const stuck_waiter& one : cycle) {
      if (one.runtime != nullptr) {
        fibers.push_back(one);
      } else if (std::optional<fiber_info> thread = identify(one)) {
        thread->waits_for = one.reason.kind->name;
        thread->resource = one.reason.resource;
        infos[one.id] = std::move(*thread);
      }
    }
  }
  on_large_stack([&] {
    debug_info dw;
    unwinder backtraces(dw);
    survey(fibers, &backtraces, interruption::never,
           [&](sighting& seen) { infos[seen.fiber.id] = std::move(seen.info); });
  });
  return infos;
}

}  // namespace

deadlock_search::deadlock_search() : waiters_(&is_candidate) {
  const std::vector<found_fiber> suspects = find_suspects(waiters_.all());
  backoff wait;
  for (int tries = 0; tries < most_tries && !suspects.empty(); ++tries, wait.pause()) {
    standstill still(suspects);
    cycles_ = confirm(still);
    if (still.complete) break;
  }
}

std::vector<deadlock_report> reports_of(const std::vector<wait_cycle>& cycles) {
  std::vector<deadlock_report> reports;
  if (cycles.empty()) return reports;
  std::unordered_map<std::uint64_t, fiber_info> infos = describe_members(cycles);
  for (const wait_cycle& cycle : cycles) {
    const auto still_waits = [&](const stuck_waiter& one) {
      return infos.contains(one.id) && infos.at(one.id).resource == one.reason.resource;
    };
    if (!std::ranges::all_of(cycle, still_waits)) continue;
    std::vector<fiber_info>& members = reports.emplace_back().cycle;
    for (std::size_t i = 0; i < cycle.size(); ++i) {
      members.push_back(std::move(infos.at(cycle[i].id)));
      members.back().owner = fiber_id{cycle[(i + 1) % cycle.size()].id};
    }
  }
  return reports;
}

}  // namespace twill::detail

std::vector<twill::deadlock_report> twill::find_deadlocks() {
  const detail::deadlock_search search;
  return detail::reports_of(search.cycles());
}
