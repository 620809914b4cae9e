// The hot path: from one fiber straight to the next.
//
// The leaving side takes the gate, picks, and switches. The arriving side finishes what the other could not
// do on its own stack, and opens the gate. Neither makes an atomic read-modify-write.
#include "scheduler/switching.hpp"

#include <cstdlib>

#include <twill/cancellation.hpp>

#include "scheduler/fibers.hpp"
#include "scheduler/placement.hpp"

// The compiler must assume nothing of a call that switches, such as which registers it leaves alone.
#if defined(__clang__)
#define TWILL_OPAQUE [[gnu::noinline]]
#else
#define TWILL_OPAQUE [[gnu::noipa]]
#endif

namespace twill::detail {
namespace {

[[noreturn]] void fiber_main(void* unused);

[[gnu::always_inline]] inline void begin_running(worker& self, thread_state& thread, fiber_record& fiber) {
  fiber.on_cpu.store(true, relaxed);
  fiber.last_worker = self.serial;
  thread.current = &fiber;
  bump(self.switches);
}

[[gnu::always_inline]] inline bool may_pick_quickly(const worker& self) {
  return self.picks_left.load(relaxed) > 0 && self.runtime.attention_flags.load(relaxed) == 0;
}

// Takes `fiber`, the front of the local queue, unless only the worker's own loop can run it. If it needs a
// stack it gets `at_hand`, else a cached one.
[[gnu::always_inline]] inline bool take_quickly(worker& self, thread_state& thread, fiber_record& fiber,
                                                stack* at_hand) {
  if (fiber.on_cpu.load(acquire) || fiber.unusual) [[unlikely]]
    return false;
  if (fiber.suspended_at == nullptr) {
    fiber.own_stack = at_hand != nullptr ? at_hand : try_pop(thread.stacks[0], self.stack_size);
    if (fiber.own_stack == nullptr) [[unlikely]]
      return false;
    fiber.started = true;
  }
  self.queue.erase(fiber);
  bump(self.picks_left, -1);
  return true;
}

[[gnu::always_inline]] inline fiber_record* pick_quickly(worker& self, thread_state& thread, stack* at_hand) {
  if (!may_pick_quickly(self)) [[unlikely]]
    return nullptr;
  fiber_record* const fiber = self.queue.front();
  return fiber != nullptr && take_quickly(self, thread, *fiber, at_hand) ? fiber : nullptr;
}

[[gnu::noinline]] void retire_stack_slow(worker& self, stack* dead) noexcept {
  if (self.reserve_stack == nullptr && dead->size() == self.stack_size) {
    self.reserve_stack = dead;
  } else {
    release_stack(dead);
  }
}

// The arriving side's half, which also gives it its own thread state back.
[[gnu::always_inline]] inline void arrive(exception_state exceptions, coroutine_state* coroutine, fp_state fp,
                                          int error_number) {
  thread_state& thread = this_thread();
  worker& self = *thread.host;
  if (self.leaving != nullptr) self.leaving->on_cpu.store(false, release);
  if (stack* const dead = self.dead_stack) {
    self.dead_stack = nullptr;
    if (self.reserve_stack == nullptr || !try_push(thread.stacks[0], dead)) retire_stack_slow(self, dead);
  }
  *thread.exceptions = exceptions;
  *thread.errno_address = error_number;
  thread.coroutine = coroutine;
  if (!fp.same_control(self.fp_left)) [[unlikely]]
    fp.load();
  self.gate.unlock();
}

// Suspends the caller, whose place is kept in `*bookmark`, for `target` or else a new fiber on `fresh`.
[[gnu::always_inline]] inline void switch_to(worker& self, thread_state& thread, suspension** bookmark,
                                             suspension* target, stack* fresh) {
  suspension here;
  here.exceptions = *thread.exceptions;
  here.coroutine = thread.coroutine;
  here.error_number = *thread.errno_address;
  const fp_state fp = fp_state::current();
  here.fp = fp;
  self.fp_left = fp;
  *bookmark = &here;
  if (target != nullptr) {
    switch_context(here.registers, target->registers);
  } else {
    start_context(here.registers, *fresh, &fiber_main, nullptr);
  }
  arrive(here.exceptions, here.coroutine, here.fp, here.error_number);
}

// With the gate held. A null `next` means the worker's own loop.
TWILL_OPAQUE void switch_away(worker& self, fiber_record& from, fiber_record* next) noexcept {
  thread_state& thread = this_thread();
  self.leaving = &from;
  suspension* target = self.loop;
  stack* fresh = nullptr;
  if (next != nullptr) [[likely]] {
    begin_running(self, thread, *next);
    target = next->suspended_at;
    fresh = next->own_stack;
  } else {
    thread.current = nullptr;
  }
  switch_to(self, thread, &from.suspended_at, target, fresh);
}

// Returns false if the body is stackless and has only suspended.
[[gnu::always_inline]] inline bool run_body(fiber_record& fiber) noexcept {
  if (fiber.outcome != fiber_outcome::none) [[unlikely]] {
    fiber.body->drop_call(fiber);
    return true;
  }
  try {
    if (!fiber.body->run(fiber)) return false;
    fiber.outcome = fiber_outcome::value;
  } catch (const cancelled&) {
    fiber.outcome = fiber_outcome::cancelled;
  } catch (...) {
    fiber.error = std::current_exception();
    fiber.outcome = fiber_outcome::error;
  }
  return true;
}

// The bottom of every fiber's stack. While the next fiber needs a stack, it gets this one with no switch.
void fiber_main(void*) {
  context_entered();
  for (;;) {
    arrive({}, nullptr, fp_state::initial(), 0);
    fiber_record& fiber = record_of(*this_thread().current);
    stack* const own = fiber.kind == waiter_kind::fiber ? fiber.own_stack : nullptr;
    const bool finished = run_body(fiber);
    // The fiber forked, and this is the child's only thread.
    if (this_thread().host == nullptr) [[unlikely]]
      std::exit(fiber.outcome == fiber_outcome::value ? 0 : 1);
    if (finished) {
      finish_fiber(fiber);
    } else if (fiber.word.load(relaxed) != wait_word::idle) {  // Or else it yields.
      fiber.runtime->report(event_kind::park, fiber);
    }

    thread_state& thread = this_thread();
    worker& self = *thread.host;
    self.gate.lock();
    if (!finished) fiber.suspended_at = nullptr;
    self.leaving = finished ? nullptr : &fiber;
    self.fp_left = fp_state::current();
    const bool reusable = own != nullptr && own->size() == self.stack_size && self.reserve_stack != nullptr;
    fiber_record* const next = reusable ? pick_quickly(self, thread, own) : nullptr;
    if (next != nullptr) {
      begin_running(self, thread, *next);
      if (next->suspended_at == nullptr) continue;
    } else {
      thread.current = nullptr;
    }
    self.dead_stack = own;
    leave_context((next != nullptr ? next->suspended_at : self.loop)->registers);
  }
}

[[gnu::noinline]] void suspend_through_loop(worker& self, fiber_record& fiber) noexcept {
  self.runtime.report(event_kind::park, fiber);
  self.gate.lock();
  switch_away(self, fiber, nullptr);
}

// Returns with the gate held.
[[gnu::noinline]] void queue_for_loop(worker& self, fiber_record& fiber) noexcept {
  const critical_section until_the_gate_is_held;
  self.runtime.report(event_kind::yield, fiber);
  admit(self, fiber, queue_place::turns);
  self.gate.lock();
}

}  // namespace

TWILL_OPAQUE void switch_from_loop(worker& self, fiber_record& fiber, stack* fresh) noexcept {
  thread_state& thread = this_thread();
  self.leaving = nullptr;
  begin_running(self, thread, fiber);
  switch_to(self, thread, &self.loop, fiber.suspended_at, fresh);
}

void suspend(waiter& who) noexcept {
  fiber_record& fiber = record_of(who);
  if (who.kind == waiter_kind::thread) [[unlikely]]
    return block_thread(fiber);
  thread_state& thread = this_thread();
  worker& self = *thread.host;
  if (!may_pick_quickly(self)) [[unlikely]]
    return suspend_through_loop(self, fiber);
  self.gate.lock();
  fiber_record* const next = self.queue.front();
  switch_away(self, fiber, next != nullptr && take_quickly(self, thread, *next, nullptr) ? next : nullptr);
}

void yield_fiber(fiber_record& fiber) noexcept {
  thread_state& thread = this_thread();
  worker& self = *thread.host;
  self.gate.lock();
  if (may_pick_quickly(self) && fiber.priority.load(relaxed) == default_level) [[likely]] {
    fiber_record* const next = self.queue.front();
    if (next == nullptr) {
      bump(self.picks_left, -1);
      return self.gate.unlock();
    }
    const bool taken = take_quickly(self, thread, *next, nullptr);
    self.queue.put(fiber, queue_place::turns);
    return switch_away(self, fiber, taken ? next : nullptr);
  }
  self.gate.unlock();
  queue_for_loop(self, fiber);
  switch_away(self, fiber, nullptr);
}

bool requeue_task(fiber_record& task) noexcept {
  worker& self = *this_thread().host;
  self.gate.lock();
  if (may_pick_quickly(self) && task.priority.load(relaxed) == default_level) [[likely]] {
    const bool alone = self.queue.front() == nullptr;
    alone ? bump(self.picks_left, -1) : self.queue.put(task, queue_place::turns);
    self.gate.unlock();
    return !alone;
  }
  self.gate.unlock();
  queue_for_loop(self, task);
  self.gate.unlock();
  return true;
}

}  // namespace twill::detail
