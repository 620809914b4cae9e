#include <twill/detail/sync/scope_state.hpp>

#include <cstdint>

#include "scheduler/fibers.hpp"

namespace twill::detail {
namespace {

// Cancelling descends through nested scopes by recursion, holding two locks a level. Past this many it stops,
// to spare the canceller's stack, and the owner that it interrupted last carries on from there.
constexpr unsigned most_nested_locks = 64;

runtime_core* runtime_of_caller() {
  const fiber_record* const self = current_fiber();
  return self != nullptr ? self->runtime : &default_runtime();
}

}  // namespace

scope_state::scope_state(std::size_t limit)
    : scope_fields{.free_places = limit != 0 ? limit : SIZE_MAX},
      cancel_scope(no_deadline, &pass_interrupt_down),
      runtime_(runtime_of_caller()) {
  if (interrupted(current_waiter())) interrupt_children();
}

void scope_state::pass_interrupt_down(cancel_scope& interrupted) noexcept {
  if (this_thread().critical < most_nested_locks) static_cast<scope_state&>(interrupted).interrupt_children();
}

void scope_state::cancel_children() noexcept {
  choice_point();
  const held guard(lock);
  cancel_children_locked();
}

void scope_state::interrupt_children() noexcept {
  const held guard(lock);
  owner_interrupted = true;
  cancel_children_locked();
}

void scope_state::cancel_children_locked() noexcept {
  if (std::exchange(children_cancelled, true)) return;
  for (const scope_member& child : running) request_cancel(*child.fiber_);
}

void scope_state::fail(std::exception_ptr error) noexcept {
  {
    const held guard(lock);
    if (failure) return;
    failure.swap(error);
  }
  abort();  // Rule 3. The listener cancels the children.
}

void scope_state::leave(scope_member* linked, bool placed) noexcept {
  wake_list woken;
  const held guard(lock);
  if (linked != nullptr) running.erase(*linked);
  if (placed) {
    if (const wait_node* const spawner = spawners.claim_one()) {
      woken.add(*spawner->who);
    } else {
      ++free_places;
    }
  }
  if (--members == 0) joiner.claim_all(woken);
}

void scope_state::finish() {
  bool ended = false;
  try {
    ended = wait_for_status(end_) == wait_status::completed;
  } catch (...) {
    fail(std::current_exception());  // No memory for a timer. The children must be waited for all the same.
  }
  if (!ended) {
    interrupt_children();
    end_.persist();
    wait_for_status(end_);
  }
  conclude();
}

void scope_state::conclude() {
  close();  // Also waits for a listener that is running.
  if (failure) std::rethrow_exception(failure);
  // The children may have ended, because they were cancelled, before the interrupt reached the owner's wait.
  if (owner_interrupted) throw_cancelled();
}

scope_state::admission_operation::~admission_operation() {
  if (counted_) scope_.leave(nullptr, placed_);
}

bool scope_state::admission_operation::attempt() noexcept {
  const held guard(scope_.lock);
  if (!std::exchange(counted_, true)) ++scope_.members;
  if (scope_.free_places == 0) return false;
  --scope_.free_places;
  return placed_ = true;
}

bool scope_state::admission_operation::enlist(waiter& self, case_index as_case) noexcept {
  const held guard(scope_.lock);
  if (scope_.free_places != 0) return false;
  scope_.spawners.push_back(*this, self, as_case);
  return true;
}

void scope_state::admission_operation::withdraw() noexcept {
  const held guard(scope_.lock);
  scope_.spawners.remove(*this);
}

bool scope_state::end_operation::attempt() noexcept {
  const held guard(scope_.lock);
  return scope_.members == 0;
}

bool scope_state::end_operation::enlist(waiter& self, case_index as_case) noexcept {
  const held guard(scope_.lock);
  if (scope_.members == 0) return false;
  scope_.joiner.push_back(*this, self, as_case);
  return true;
}

void scope_state::end_operation::withdraw() noexcept {
  const held guard(scope_.lock);
  scope_.joiner.remove(*this);
}

void scope_member::begin() noexcept {
  fiber_ = &current_waiter();
  const held guard(scope_->lock);
  scope_->running.push_back(*this);
  if (scope_->children_cancelled) request_cancel(*fiber_);
}

void scope_member::fail() noexcept { scope_->fail(std::current_exception()); }

scope_member::~scope_member() {
  if (scope_ == nullptr) return;
  if (fiber_ != nullptr) {
    destroy_locals(record_of(*fiber_));  // They too may refer to what lives only until the scope ends.
  } else {
    scope_->fail(take_start_failure());
  }
  scope_->leave(fiber_ != nullptr ? this : nullptr, true);
}

}  // namespace twill::detail
