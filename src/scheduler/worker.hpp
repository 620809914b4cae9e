#pragma once

#include <pthread.h>

#include <optional>

#include <twill/detail/context/context.hpp>

#include "scheduler/biased_lock.hpp"
#include "scheduler/preemption.hpp"
#include "scheduler/run_queues.hpp"
#include "scheduler/wait_timers.hpp"

namespace twill::detail {

struct trace_chunk;

/// The library is compiled without a red zone, so a parked fiber has less to fetch, and to copy off a shared
/// stack.
inline constexpr std::size_t scheduler_red_zone = 0;

/// What a fiber, or a worker's own loop, keeps on its stack while it is switched out.
struct suspension {
  context registers;
  coroutine_state* coroutine;
  int error_number;
};

enum class worker_role : std::uint8_t {
  regular,  ///< One of `runtime_options::workers`. Only these take pins.
  spare,    ///< Stands in for a stuck one.
  guest,    ///< A thread inside `work_until`.
};

/// Whether a stuck worker got a stand-in.
enum class relief_state : std::uint8_t { none, missed, given };

namespace sleep_state {
inline constexpr std::uint32_t awake = 0, on_futex = 1, in_poller = 2, outside = 3;
}

/// One thread's ready fibers of the default priority. Its `gate` guards all of it.
///
/// They run in this order: `next`, `woken`, `turns`. Fibers that have a stack go before those that need one,
/// which keeps a burst small and the caches warm. Maintenance bounds how long each can hold back the others.
struct local_queue {
  /// The fiber that the running one has just woken or joined, which shares its data.
  atomic<fiber_record*> next{nullptr};
  atomic<bool> next_is_movable{false};
  bool turns_first = false;
  lane woken;
  lane turns;  ///< New fibers, and those that yielded.

  fiber_record* front() const noexcept {
    if (fiber_record* const first = next.load(relaxed)) return first;
    return turns_are_due() ? turns.front() : woken.front();
  }

  bool turns_are_due() const noexcept { return woken.empty() || (turns_first && !turns.empty()); }

  /// Takes front() if there is one and `accept` does. Otherwise returns null.
  template <class Accept>
  [[gnu::always_inline]] fiber_record* take_front(Accept accept) noexcept {
    const auto take_from = [&](lane& from) __attribute__((always_inline)) {
      fiber_record* const first = from.front();
      if (first == nullptr || !accept(*first)) [[unlikely]]
        return static_cast<fiber_record*>(nullptr);
      from.pop(*first);
      first->place.store(queue_place::none, relaxed);
      return first;
    };
    fiber_record* const first = next.load(relaxed);
    if (first == nullptr) return turns_are_due() ? take_from(turns) : take_from(woken);
    if (!accept(*first)) [[unlikely]]
      return nullptr;
    first->place.store(queue_place::none, relaxed);
    clear_next();
    return first;
  }

  void clear_next() noexcept {
    next.store(nullptr, relaxed);
    next_is_movable.store(false, relaxed);
  }

  /// What a thief takes first: new fibers have no warm cache to lose, and the oldest are the largest jobs.
  fiber_record* oldest_movable() const noexcept {
    if (fiber_record* const first = turns.front_movable()) return first;
    if (fiber_record* const first = woken.front_movable()) return first;
    return next_is_movable.load(relaxed) ? next.load(relaxed) : nullptr;
  }

  [[gnu::always_inline]] void put(fiber_record& fiber, queue_place place) noexcept {
    fiber.place.store(place, release);
    if (place == queue_place::next) {
      next.store(&fiber, relaxed);
      next_is_movable.store(!is_tied(fiber), relaxed);
    } else {
      (place == queue_place::woken ? woken : turns).push_back(fiber);
    }
  }

  void erase(fiber_record& fiber) noexcept {
    const queue_place place = fiber.place.load(relaxed);
    fiber.place.store(queue_place::none, relaxed);
    if (place == queue_place::next) {
      clear_next();
    } else {
      (place == queue_place::woken ? woken : turns).erase(fiber);
    }
  }

  void demote_next() noexcept {
    if (fiber_record* const first = next.load(relaxed)) {
      erase(*first);
      put(*first, queue_place::woken);
    }
  }

  /// Any thread may glance at how many could be stolen.
  std::uint32_t movable() const noexcept {
    return woken.size() + turns.size() + (next_is_movable.load(relaxed) ? 1 : 0);
  }
};

/// A thread that runs fibers, with its queues and timers. It lives as long as its runtime, so any worker may
/// look at any other; when its thread ends, a later thread may take it over.
///
/// Fibers switch straight to one another while the next is an ordinary one in the local queue. Everything
/// else happens in the worker's own loop, on the thread's stack.
struct alignas(cache_line) worker : list_link {
  /// Throws std::system_error if there is no memory for its reserve stack.
  worker(runtime_core& owner, worker_role its_role, unsigned its_index);
  worker(const worker&) = delete;
  worker& operator=(const worker&) = delete;
  ~worker();

  /// Needs the gate.
  bool holds(const fiber_record& fiber) const noexcept {
    const queue_place place = fiber.place.load(acquire);
    return place != queue_place::none && place <= queue_place::turns && fiber.home.load(relaxed) == this;
  }

  // What each switch uses.

  /// Guards `queue`, and is held across every switch: whoever holds all gates has stopped the runtime.
  biased_lock gate;
  std::uint8_t serial = 0;    ///< Its place among the workers, modulo 256: enough to report migrations.
  atomic<int> picks_left{0};  ///< Until the next maintenance. The monitor may zero it.
  atomic<std::uint64_t> switches{0};
  runtime_core& runtime;
  const std::size_t stack_size;
  local_queue queue;
  fiber_record* leaving = nullptr;  ///< Whose switch out the arriving side has to finish.
  stack* dead_stack = nullptr;      ///< Which the worker's own loop has to release.
  suspension* loop = nullptr;
  stack* reserve_stack;  ///< On which a fiber ends when there is no memory for its own.
  std::uint64_t next_id = 0;
  std::uint64_t ids_end = 0;
  atomic<std::uint64_t> spawned{0};
  atomic<std::uint64_t> finished{0};

  // The thread's own.

  int period = 1;  ///< Picks between two maintenances, which adapts to how long fibers run.
  clock::time_point maintained_at{};
  clock::time_point polled_at{};
  clock::time_point balanced_at{};
  std::uint32_t oldest_turn = 0;  ///< The ticket at the front of `queue.turns`, at the last maintenance.
  clock::time_point oldest_turn_since{};
  clock::duration turn_patience{};
  clock::time_point woke_at{};
  clock::duration last_busy_time{};
  std::uint64_t budget_switches = 0;  ///< With `budget_since`: how long the running fiber has run.
  clock::time_point budget_since{};
  worker* last_victim = this;
  bool just_napped = false;
  bool took_tied_rank = false;
  std::uint32_t passing_ties = 0;  ///< Fibers that are tied here for a while, but not pinned.
  stack* shared_stack = nullptr;
  fiber_record* shared_occupant = nullptr;
  biased_lock tap_gate;              ///< Held while the runtime's event_tap is called.
  trace_chunk* tap_chunk = nullptr;  ///< The tap's, under `tap_gate`.

  // What other threads write or glance at.

  alignas(cache_line) atomic<worker*> sibling{nullptr};  ///< The next of the runtime's workers.
  const worker_role role;
  atomic<unsigned> index;
  /// An inactive worker passes on whatever it can, and serves only the fibers that are tied to it.
  atomic<bool> active{false};
  atomic<bool> attended{false};  ///< Has a thread. Changes under the crew's mutex.
  atomic<bool> stalled{false};   ///< Made no progress for a tick of the monitor, so others do its work.
  atomic<std::uint32_t> sleep{sleep_state::awake};
  atomic<pid_t> thread_id{0};  ///< The kernel's name for its thread.
  atomic<std::uint64_t> maintenances{0};
  atomic<std::uint64_t> steals{0};
  atomic<std::uint64_t> preemptions{0};
  preemption_window preemption;
  atomic<std::uint32_t> pins{0};
  atomic<std::uint32_t> named_by{0};  ///< The pins that come from `fiber_options::worker`.
  inbox tied_inbox;
  ranked_queue tied_ranked;  ///< Under the lock of the runtime's ranked_fibers.
  wait_timers timers;

  // Under the lock of idle_workers, which also uses the link.
  bool listed = false;
  bool napping = false;
  bool searching = false;

  // Under the crew's mutex.
  std::optional<pthread_t> thread;
  bool booked = false;  ///< By a call of `work_until`.

  // The monitor's own.
  std::uint64_t seen_progress = 0;
  clock::time_point progress_at{};
  bool stuck = false;
  bool seen_awake = false;
  relief_state relief = relief_state::none;
};

/// Makes the calling thread `self`'s, and runs fibers until the crew lets it go.
void serve_as(worker& self) noexcept;

/// Fires timers, polls and empties the inboxes when they are due, and keeps the local queue fair.
void maintain(worker& self) noexcept;

/// Takes the best fiber that is ready for `self`, leaving aside background ones. Null if there is none.
fiber_record* take_ready(worker& self) noexcept;

/// From the worker's own loop: runs `fiber`, and those it switches to, until one comes back to the loop.
void run_from_loop(worker& self, fiber_record& fiber) noexcept;

/// Moves up to `most` of the victim's oldest movable fibers to `thief`.
void steal(worker& thief, worker& victim, std::uint32_t most) noexcept;

enum class search_result { found, others_busy, nothing };

/// Spins for a moment, looking for anything that `self` could take.
search_result search(worker& self) noexcept;

/// Whether another thread has left something that `self` would run.
bool has_mail(const worker& self) noexcept;

}  // namespace twill::detail
