#include <twill/task.hpp>

namespace twill::detail {

task<> run_scope(scope_state& scope, task_frame& body) {
  co_await frame_call(body);
  try {
    if (body.stage != task_stage::returned) body.throw_failure();
  } catch (const cancelled&) {
    scope.interrupt_children();
  } catch (...) {
    scope.fail(std::current_exception());
  }

  scope_state::end_operation end(scope);
  wait_status status = wait_status::interrupted;
  try {
    status = co_await async_drive(end, gives_status{});
  } catch (...) {
    scope.fail(std::current_exception());  // No memory for a timer.
  }
  if (status != wait_status::completed) {
    scope.interrupt_children();
    end.persist();
    co_await async_drive(end, gives_status{});
  }
  scope.conclude();
}

}  // namespace twill::detail
