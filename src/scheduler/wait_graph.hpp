#pragma once

#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include <twill/detail/scheduler/fiber_record.hpp>

namespace twill::detail {

inline wait_reason reason_of(const waiter& who) noexcept {
  return {who.waits_for.load(relaxed), who.resource.load(relaxed)};
}

/// Who waits for whom. Waiters lead to what they wait on, and that to its blockers, so that many writers
/// behind many readers cost their sum and not their product.
class wait_graph {
 public:
  /// Returns true for the first waiter with this reason. Touches neither the waiter nor the resource.
  bool add_wait(fiber_record& who, wait_reason reason);

  /// Touches neither.
  void add_blocker(wait_reason reason, const waiter* blocker);

  /// Adds those that the resource names, so somebody must be held in that wait. False if it cannot tell now.
  bool ask_for_blockers(wait_reason reason);

  /// Cycles that share no waiter and no reason, each in the order of waiting. Call it once.
  std::vector<std::vector<fiber_record*>> cycles();

 private:
  enum class mark : std::uint8_t { unseen, on_path, done };

  struct blockage final : blocker_sink {
    void add(const waiter* blocker) override { blockers.push_back(blocker); }

    std::vector<const waiter*> blockers;
    mark seen = mark::unseen;
  };

  struct blocked {
    fiber_record* who;
    blockage* by;
  };

  blockage& blockage_of(wait_reason reason) { return blockages_[{reason.kind, reason.resource}]; }

  std::map<std::pair<const wait_kind*, const void*>, blockage> blockages_;
  std::unordered_map<const waiter*, blocked> waits_;
};

}  // namespace twill::detail
