#include <twill/condition_variable.hpp>

namespace twill {
namespace detail {
namespace {

void signal_one(signal_list& condition) {
  wake_list woken;
  const held guard(condition.lock);
  condition.signal_one(woken);
}

}  // namespace

condition_operation::condition_operation(signal_list& condition) noexcept : condition_(condition) {
  choice_point();
  const held guard(condition.lock);
  join(condition);
}

void condition_operation::abandon() noexcept {
  leave();
  if (chosen()) signal_one(condition_);
}

}  // namespace detail

void condition_variable::notify_one() noexcept {
  detail::choice_point();
  if (core_.maybe_occupied()) detail::signal_one(core_);
}

void condition_variable::notify_all() noexcept {
  detail::choice_point();
  if (!core_.maybe_occupied()) return;
  detail::wake_list woken;
  const detail::held guard(core_.lock);
  core_.signal_all(woken);
}

detail::wait_status condition_variable::park(detail::condition_operation& operation,
                                             clock::time_point deadline) {
  return operation.finish(detail::wait_for_status(operation, deadline));
}

void notify_all_at_fiber_exit(condition_variable& condition) {
  detail::run_at_exit(detail::make_callback([&condition] { condition.notify_all(); }));
}

}  // namespace twill
