#include <twill/detail/task/group.hpp>

namespace twill::detail {

task_group::task_group(std::size_t parts) {
  throw_if_interrupted(current_waiter());
  parts_.reserve(parts);
}

void task_group::launch(task<> whole) {
  const waiter& owner = current_waiter();
  const priority_level level = owner.own_priority.load(relaxed);
  parts_.push_back(level == default_level ? spawn(std::move(whole))
                                          : spawn({.priority = level}, std::move(whole)));
}

void task_group::fail() noexcept {
  try {
    throw;
  } catch (const cancelled&) {
    const held guard(lock_);
    part_cancelled_ = true;
  } catch (...) {
    return fail(std::current_exception());
  }
  interruptible_.abort();
}

void task_group::fail(const std::exception_ptr& error) noexcept {
  {
    const held guard(lock_);
    if (!failure_) failure_ = error;
  }
  interruptible_.abort();
}

void task_group::unstarted_reporter::operator()(task_group* group) const noexcept {
  if (const std::exception_ptr error = take_start_failure()) group->fail(error);
}

task<> task_group::finish() {
  try {
    for (fiber<>& each : parts_) co_await each.async_join();
  } catch (const cancelled&) {  // Whether the whole was cancelled depends on how its parts end.
  } catch (...) {
    fail();
  }
  for (const fiber<>& each : parts_) each.cancel();
  const shield until_all_have_ended;
  for (fiber<>& each : parts_) {
    try {
      if (each.joinable()) co_await each.async_join();
    } catch (...) {
      fail();
    }
  }
  if (failure_) std::rethrow_exception(failure_);
  if (part_cancelled_) throw_cancelled();
}

}  // namespace twill::detail
