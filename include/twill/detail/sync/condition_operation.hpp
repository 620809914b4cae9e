#pragma once

#include <twill/detail/sync/signal_list.hpp>
#include <twill/detail/wait/wait.hpp>

namespace twill::detail {

/// Waits for a notification. Its front releases the user's lock with unlock(), waits, passes the status
/// through finish(), and takes the lock again.
class condition_operation : public signal_node {
 public:
  /// From here on it misses no notification.
  explicit condition_operation(signal_list& condition) noexcept;

  template <class Lock>
  void unlock(Lock& lock) {
    try {
      lock.unlock();
    } catch (...) {
      abandon();
      throw;
    }
  }

  wait_reason reason() const noexcept { return {&kind, &condition_}; }
  bool attempt() const noexcept { return signalled(); }
  bool enlist(waiter& self, case_index as_case) noexcept { return listen(self, as_case); }

  /// What to report of a wait that ended so: success if a notification was spent on it all the same.
  wait_status finish(wait_status status) noexcept {
    leave();
    return chosen() ? wait_status::completed : status;
  }

  /// In place of finish() after an exception: passes on the notification, if one was spent on it.
  void abandon() noexcept;

 private:
  static constexpr wait_kind kind{.name = "condition_variable"};

  signal_list& condition_;
};

}  // namespace twill::detail
