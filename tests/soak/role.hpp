#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include <twill/detail/base/sanitizers.hpp>
#include <twill/runtime.hpp>
#include <twill/task.hpp>

#include "dice.hpp"

namespace soak {

/// For the soak's own counters, which must not order threads that twill has failed to.
inline constexpr auto relaxed = std::memory_order_relaxed;

enum class venue { anywhere, fiber_or_task, plain_thread };

/// A bounded job, done in steps. A step may be cut short by cancellation or a shortage at any call into
/// twill, and the next may run in another fiber, task or runtime. So a role keeps its progress in its
/// members, and notes each effect straight after the call that had it.
class role {
 public:
  explicit role(const char* its_name, venue its_venue = venue::anywhere) : name(its_name), where(its_venue) {}
  role(const role&) = delete;
  role& operator=(const role&) = delete;
  virtual ~role() = default;

  virtual bool finished() const = 0;
  virtual void step(dice& choices) = 0;

  /// The same by the `async_` twins, where the role has any.
  virtual twill::task<> async_step(dice& choices) {
    step(choices);
    co_return;
  }

  const char* const name;
  const venue where;
};

/// A role that is finished after so many whole steps.
class repeated_role : public role {
 public:
  repeated_role(const char* its_name, unsigned times, venue its_venue = venue::anywhere)
      : role(its_name, its_venue), left_(times) {}

  bool finished() const final { return left_ == 0; }

 protected:
  unsigned left_;
};

/// Counts the objects that are alive, to show that each was destroyed once.
class tenant {
 public:
  explicit tenant(std::atomic<int>& count) noexcept : count_(count) { count_.fetch_add(1, relaxed); }
  tenant(const tenant& other) noexcept : tenant(other.count_) {}
  tenant& operator=(const tenant&) noexcept { return *this; }  // NOLINT(bugprone-unhandled-self-assignment)
  ~tenant() { count_.fetch_sub(1, relaxed); }

 private:
  std::atomic<int>& count_;
};

using cast = std::vector<std::unique_ptr<role>>;
using runtime_list = std::span<const std::unique_ptr<twill::runtime>>;

/// Any kind of fiber, at any priority; or only what a task accepts.
twill::fiber_options any_fiber_options(dice& choices);
twill::fiber_options any_task_options(dice& choices);

twill::runtime_options any_runtime_options(dice& choices);

// The scenarios. The roles of each share some state, whose destructor checks that nothing was lost.
void add_channels(cast& roles, dice& choices);
void add_families(cast& roles, dice& choices);
void add_files(cast& roles, dice& choices);
void add_locks(cast& roles, dice& choices);
void add_runtimes(cast& roles, runtime_list runtimes);
void add_server(cast& roles, dice& choices);
void add_streams(cast& roles, dice& choices);

}  // namespace soak
