#include "scheduler/wait_graph.hpp"

#include <algorithm>

namespace twill::detail {

bool wait_graph::add_wait(fiber_record& who, wait_reason reason) {
  const std::size_t known = blockages_.size();
  waits_[&who] = {&who, &blockage_of(reason)};
  return blockages_.size() != known;
}

void wait_graph::add_blocker(wait_reason reason, const waiter* blocker) { blockage_of(reason).add(blocker); }

bool wait_graph::ask_for_blockers(wait_reason reason) {
  const wait_kind& kind = *reason.kind;
  if (kind.blockers_of != nullptr) return kind.blockers_of(reason.resource, blockage_of(reason));
  add_blocker(reason, kind.owner_of(reason.resource));
  return true;
}

// A depth-first search that uses each edge up.
std::vector<std::vector<fiber_record*>> wait_graph::cycles() {
  std::vector<std::vector<fiber_record*>> found;
  std::vector<blocked> path;
  const auto enter = [&](blocked step) {
    step.by->seen = mark::on_path;
    path.push_back(step);
  };
  const auto leave = [&] {
    path.back().by->seen = mark::done;
    path.pop_back();
  };
  for (auto& [reason, root] : blockages_) {
    if (root.seen == mark::unseen) enter({nullptr, &root});
    while (!path.empty()) {
      std::vector<const waiter*>& blockers = path.back().by->blockers;
      if (blockers.empty()) {
        leave();
        continue;
      }
      const auto next = waits_.find(blockers.back());
      blockers.pop_back();
      if (next == waits_.end()) continue;
      const blocked step = next->second;
      if (step.by->seen == mark::unseen) {
        enter(step);
      } else if (step.by->seen == mark::on_path) {
        std::vector<fiber_record*>& cycle = found.emplace_back();
        for (; path.back().by != step.by; leave()) cycle.push_back(path.back().who);
        leave();
        cycle.push_back(step.who);
        std::ranges::reverse(cycle);
      }
    }
  }
  return found;
}

}  // namespace twill::detail
