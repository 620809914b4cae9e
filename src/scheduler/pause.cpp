#include "scheduler/pause.hpp"

#include <algorithm>
#include <unordered_map>

#include "scheduler/fibers.hpp"

namespace twill::detail {

// The crew's mutex keeps new workers out, and makes pauses take turns.
runtime_pause::runtime_pause(runtime_core& runtime) noexcept : runtime_(runtime) {
  runtime_.workers.mutex().lock();
  for (worker& one : runtime_.workers) one.gate.begin_visit();
}

runtime_pause::~runtime_pause() {
  for (worker& one : runtime_.workers) one.gate.end_visit();
  runtime_.workers.mutex().unlock();
}

std::vector<std::vector<fiber_record*>> find_wait_cycles(const std::vector<fiber_identity>& candidates) {
  struct edge {
    fiber_record* from;
    const waiter* to;
  };
  std::unordered_map<const waiter*, edge> edges;
  for (const auto& [fiber, id] : candidates) {
    // It may have ended before the pause began, and its record be another runtime's by now.
    if (state_of(*fiber) != fiber_state::waiting || std::atomic_ref(fiber->id).load(relaxed) != id) continue;
    const auto owner_of = fiber->waits_for.load(relaxed)->owner_of;
    if (owner_of != nullptr) edges[fiber] = {fiber, owner_of(fiber->resource.load(relaxed))};
  }

  // Each fiber waits for at most one other, so a walk that uses edges up meets each cycle once.
  std::vector<std::vector<fiber_record*>> cycles;
  while (!edges.empty()) {
    std::vector<fiber_record*> path;
    const waiter* at = edges.begin()->first;
    while (const auto step = edges.extract(at)) {
      path.push_back(step.mapped().from);
      at = step.mapped().to;
    }
    const auto start = std::find(path.begin(), path.end(), at);
    if (start != path.end()) cycles.emplace_back(start, path.end());
  }
  return cycles;
}

}  // namespace twill::detail
