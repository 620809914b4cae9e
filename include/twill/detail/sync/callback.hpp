#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include <twill/detail/wait/async_result.hpp>

namespace twill::detail {

/// A stored call with no arguments. Unlike std::function, it takes callables that only move.
class callback {
 public:
  callback() = default;
  callback(const callback&) = delete;
  callback& operator=(const callback&) = delete;
  virtual ~callback() = default;
  virtual void run() = 0;
};

template <class F>
std::unique_ptr<callback> make_callback(F fn) {
  struct holder final : callback {
    explicit holder(F&& held_fn) : call(std::move(held_fn)) {}
    void run() override { call_to_end(call); }
    F call;
  };
  return std::make_unique<holder>(std::move(fn));
}

/// Runs `action`, which must not throw, when the calling fiber or plain thread ends.
void run_at_exit(std::unique_ptr<callback> action);

}  // namespace twill::detail
