// Joining, and the other calls on a fiber's handle.
#include <twill/detail/base/error.hpp>
#include <twill/detail/scheduler/join.hpp>
#include <twill/fiber.hpp>

#include "scheduler/fibers.hpp"

namespace twill::detail {
namespace {

bool has_finished(const fiber_record& fiber) { return fiber.life.load(acquire) == fiber_life::finished; }

// An inherited fiber that had not finished never will, and its lock may be held for good.
bool is_out_of_reach(const fiber_record& fiber) { return is_inherited(fiber) && !has_finished(fiber); }

[[noreturn, gnu::cold]] void refuse_join(const fiber_record& target) {
  if (&target == this_thread().current) throw_logic_error(label_of(target) + " cannot join itself");
  throw_logic_error(label_of(target) + " belongs to the parent process: fibers do not survive fork");
}

// The joiner is about to park, so its worker may as well go on with the target.
void run_next_if_unstarted(fiber_record& target) {
  worker* const here = this_thread().host;
  if (here == nullptr || target.home.load(relaxed) != here) return;
  const held guard(here->gate);
  if (!here->holds(target) || target.on_cpu.load(acquire) || target.started) return;
  here->queue.erase(target);
  here->queue.demote_next();
  here->queue.put(target, queue_place::next);
}

[[gnu::always_inline]] inline bool join_until(fiber_record& target, clock::time_point deadline) {
  const off_stack<join_operation> operation(target);
  return wait(*operation, deadline);
}

}  // namespace

join_operation::join_operation(fiber_record& target) : target_(&target) {
  if (&target == this_thread().current || is_out_of_reach(target)) [[unlikely]]
    refuse_join(target);
}

bool join_operation::enlist(waiter& joiner, case_index as_case) noexcept {
  fiber_record& target = *target_;
  {
    const held guard(target.lock);
    if (has_finished(target)) return false;
    target.joiners.push_back(*this, joiner, as_case);
    fence_after_rmw();
    if (joiner.priority.load(relaxed) < target.priority.load(relaxed)) [[unlikely]]
      refresh_priority(target);
  }
  run_next_if_unstarted(target);
  return true;
}

void join_operation::withdraw() noexcept {
  fiber_record& target = *target_;
  const held guard(target.lock);
  target.joiners.remove(*this);
  if (target.priority.load(relaxed) != target.own_priority.load(relaxed)) refresh_priority(target);
}

fiber_record& fiber_handle::checked(const char* call) const {
  if (record_ == nullptr) [[unlikely]] {
    throw_logic_error(std::string(call) + " on an empty fiber handle: it was joined, detached or moved from");
  }
  return *record_;
}

bool fiber_handle::wait_to(clock::time_point deadline, const char* call) const {
  return join_until(checked(call), deadline);
}

fiber_record& fiber_handle::take_finished() {
  join_until(checked("join"), no_deadline);
  return take_outcome();
}

fiber_record& fiber_handle::take_outcome() {
  fiber_record& fiber = *std::exchange(record_, nullptr);
  if (fiber.outcome != fiber_outcome::value) [[unlikely]]
    release_and_throw(fiber);
  return fiber;
}

void fiber_handle::cancel() const noexcept {
  choice_point();
  if (record_ == nullptr || is_inherited(*record_) || has_finished(*record_)) return;
  const held guard(record_->lock);
  if (!has_finished(*record_)) request_cancel_locked(*record_);
}

void fiber_handle::detach() noexcept {
  fiber_record* const fiber = std::exchange(record_, nullptr);
  if (fiber == nullptr || is_out_of_reach(*fiber)) return;
  if (!has_finished(*fiber)) {
    const held guard(fiber->lock);
    if (!has_finished(*fiber)) return fiber->detached.store(true, relaxed);
  }
  dispose_outcome(*fiber);
  release_fiber(*fiber);
}

void fiber_handle::cancel_and_release() noexcept {
  fiber_record& fiber = *record_;
  if (!has_finished(fiber)) {
    cancel();
    // Waiting for either of these would never end.
    if (&fiber == this_thread().current || is_out_of_reach(fiber)) return detach();
    const shield from_cancellation;
    join_until(fiber, no_deadline);
  }
  if (fiber.outcome == fiber_outcome::error) print_exception("unjoined " + label_of(fiber), fiber.error);
  release_fiber(fiber);
}

fiber_state fiber_handle::state() const noexcept {
  choice_point();
  return record_ != nullptr ? state_of(*record_) : fiber_state::finished;
}

std::string fiber_handle::name() const { return record_ != nullptr ? std::string(name_of(*record_)) : ""; }

int fiber_handle::priority() const { return checked("priority").own_priority.load(relaxed); }

void fiber_handle::set_priority(int priority) const {
  fiber_record& fiber = checked("set_priority");
  if (is_out_of_reach(fiber)) refuse_join(fiber);
  set_own_priority(fiber, priority);
}

}  // namespace twill::detail
