#include <twill/detail/wait/wait.hpp>

#include <algorithm>

#include <twill/detail/wait/insist.hpp>

namespace twill::detail {
namespace {

clock::time_point interrupt_time_under(cancel_policy policy, const waiter& self) {
  return policy == cancel_policy::never ? no_deadline : interrupt_time(self);
}

wait_status judge(clock::time_point interrupt, clock::time_point deadline) {
  if (interrupt == clock::time_point::min()) return wait_status::interrupted;
  const clock::time_point first = std::min(interrupt, deadline);
  if (first == no_deadline || first > clock::now()) return wait_status::pending;
  return interrupt <= deadline ? wait_status::interrupted : wait_status::timed_out;
}

}  // namespace

void* allocate_off_stack(std::size_t size, std::size_t alignment) {
  const auto allocate = [=] { return allocate_aligned(size, alignment); };
  return cover_of(*this_thread().current) == 0 ? allocate() : insist(allocate);
}

// The deadlines of with_timeout have no timers of their own: each wait sets one, for whichever comes first.
wait_status wait_core::prepare_slow(cancel_policy policy) {
  const clock::time_point interrupt = interrupt_time_under(policy, self_);
  const wait_status status = judge(interrupt, deadline_);
  const clock::time_point first = std::min(interrupt, deadline_);
  if (status == wait_status::pending && first != no_deadline) timer_ = make_wait_timer(self_, first);
  return status;
}

bool wait_core::commit_slow(cancel_policy policy) noexcept {
  if (interrupt_time_under(policy, self_) == clock::time_point::min()) return false;
  if (timer_ != nullptr) start_wait_timer(*timer_);
  return true;
}

wait_status wait_core::verdict(cancel_policy policy) noexcept {
  if (self_.cancel.load(relaxed) == cancel_state::forced) {
    self_.cancel.store(cancel_state::requested, relaxed);
    return wait_status::interrupted;
  }
  return judge(interrupt_time_under(policy, self_), deadline_);
}

}  // namespace twill::detail
