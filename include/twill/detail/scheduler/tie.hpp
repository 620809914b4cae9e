#pragma once

#include <twill/detail/scheduler/fiber_record.hpp>

namespace twill::detail {

/// Keeps the running fiber `self` on its thread, and the thread alive, until the matching untie. They nest.
void tie_to_thread(fiber_record& self) noexcept;
void untie_from_thread(fiber_record& self) noexcept;

class thread_tie {
 public:
  explicit thread_tie(fiber_record& self) noexcept : self_(self) { tie_to_thread(self); }
  thread_tie(const thread_tie&) = delete;
  thread_tie& operator=(const thread_tie&) = delete;
  ~thread_tie() { untie_from_thread(self_); }

 private:
  fiber_record& self_;
};

}  // namespace twill::detail
