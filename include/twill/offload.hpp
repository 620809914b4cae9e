#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include <twill/detail/scheduler/offload_job.hpp>
#include <twill/detail/scheduler/result_slot.hpp>
#include <twill/detail/wait/async_result.hpp>

namespace twill {
namespace detail {

template <class F>
class offloaded_call final : public offload_operation {
 public:
  using result_type = final_result_of<F>;

  explicit offloaded_call(F&& fn) : fn_(std::move(fn)) {}
  ~offloaded_call() {
    if (filled_) result_.destroy();
  }

  result_type take() { return result_.take(); }

 private:
  void work() override {
    result_.fill([this]() -> result_type { return call_to_end(std::move(fn_)); });
    filled_ = true;
  }

  F fn_;
  result_slot<result_type> result_;
  bool filled_ = false;
};

}  // namespace detail

/// Runs `fn` on a pool thread while the caller parks, and returns its result or rethrows. `errno` travels
/// there and back. For calls that block in ways twill cannot see, and for long computations.
///
/// Throws `cancelled` if the caller already is. Once `fn` has been handed over it is never abandoned, so it
/// may use the caller's locals, unless those are on a shared stack.
template <std::invocable F>
detail::final_result_of<F> offload(F fn) {
  const detail::off_stack<detail::offloaded_call<F>> call(std::move(fn));
  detail::run_offloaded(*call);
  return call->take();
}

}  // namespace twill
