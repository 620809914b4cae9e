// Switching between stacks, with the sanitizers told of every switch.
//
// These functions move only the flow of control. Exceptions in flight, errno and floating-point
// control state are the caller's to carry. A context may be resumed on any thread, once whoever it
// switched to has started running.
//
// `RedZone` is how much the switch spares below the stack pointer. A context must be resumed with the same
// value as it was suspended with.
#pragma once

#include <cstddef>

#include <twill/detail/base/sanitizers.hpp>
#include <twill/detail/context/stack.hpp>

#if defined(TWILL_CPU_X86_64)
#include <twill/detail/context/switch_x86_64.hpp>
#elif defined(TWILL_CPU_AARCH64)
#include <twill/detail/context/switch_aarch64.hpp>
#else
#include <twill/detail/context/switch_portable.hpp>
#endif

#if TWILL_TSAN
extern "C" void __tsan_switch_to_fiber(void* fiber, unsigned flags);
extern "C" void __tsan_func_exit(void*);
#endif

namespace twill::detail {

/// A suspended flow of control. Suspending fills it in, so it needs no setting up.
struct context {
  void* sp;
#if TWILL_ASAN
  const void* stack_bottom;
  std::size_t stack_size;
  void* leak_root;
#endif
#if TWILL_TSAN
  void* tsan_fiber;
#endif
};

// Each sanitizer has the same five steps, which are empty in other builds.
namespace announce {

#if TWILL_ASAN

/// Returns what `arrival` needs when `from` is resumed.
void* switch_to(context& from, const context& to) noexcept;
void* start(context& from, const stack& fresh) noexcept;
void leave(const context& to) noexcept;
void leave_and_start(const stack& fresh) noexcept;
void arrival(void* token) noexcept;

#elif TWILL_TSAN

// ThreadSanitizer keeps a call stack for each of its fibers, so the change of fiber has to happen in
// the function that switches, and not in one that returns in between.

void* current_fiber() noexcept;
void* take_fiber() noexcept;
void retire_fiber(void* fiber) noexcept;
std::size_t frames_on_fiber() noexcept;

/// Drops the frames that the fiber's last user never returned from.
[[gnu::always_inline]] inline void drop_frames() noexcept {
  for (std::size_t frames = frames_on_fiber(); frames > 0; --frames) __tsan_func_exit(nullptr);
}

[[gnu::always_inline]] inline void* switch_to(context& from, const context& to) noexcept {
  void* target = to.tsan_fiber;
  from.tsan_fiber = current_fiber();
  __tsan_switch_to_fiber(target, 0);
  return nullptr;
}

[[gnu::always_inline]] inline void* start(context& from, const stack&) noexcept {
  from.tsan_fiber = current_fiber();
  __tsan_switch_to_fiber(take_fiber(), 0);
  drop_frames();
  return nullptr;
}

[[gnu::always_inline]] inline void leave(const context& to) noexcept {
  void* dead = current_fiber();
  __tsan_switch_to_fiber(to.tsan_fiber, 0);
  retire_fiber(dead);
}

[[gnu::always_inline]] inline void leave_and_start(const stack&) noexcept { drop_frames(); }
[[gnu::always_inline]] inline void arrival(void*) noexcept {}

#else

[[gnu::always_inline]] inline void* switch_to(context&, const context&) noexcept { return nullptr; }
[[gnu::always_inline]] inline void* start(context&, const stack&) noexcept { return nullptr; }
[[gnu::always_inline]] inline void leave(const context&) noexcept {}
[[gnu::always_inline]] inline void leave_and_start(const stack&) noexcept {}
[[gnu::always_inline]] inline void arrival(void*) noexcept {}

#endif

}  // namespace announce

/// Suspends the caller into `from` and resumes `to`. They may be one object, which then holds
/// whichever side is not running.
template <std::size_t RedZone = cpu::red_zone>
[[gnu::always_inline]] inline void switch_context(context& from, context& to) noexcept {
  void* target = to.sp;
  void* token = announce::switch_to(from, to);
  cpu::switch_stack<RedZone>(&from.sp, target);
  announce::arrival(token);
}

/// Suspends the caller into `from` and runs `entry(argument)` on `fresh`. `entry` must call
/// `context_entered` first, and end by leaving.
template <std::size_t RedZone = cpu::red_zone>
[[gnu::always_inline]] inline void start_context(context& from, stack& fresh, context_entry entry,
                                                 void* argument) noexcept {
  void* token = announce::start(from, fresh);
  cpu::start_stack<RedZone>(&from.sp, fresh.top(), entry, argument);
  announce::arrival(token);
}

[[gnu::always_inline]] inline void context_entered() noexcept { announce::arrival(nullptr); }

/// Ends the running context and resumes `to`, which may then release the stack.
template <std::size_t RedZone = cpu::red_zone>
[[noreturn, gnu::always_inline]] inline void leave_context(context& to) noexcept {
  void* target = to.sp;
  announce::leave(to);
  cpu::leave_stack<RedZone>(&to.sp, target);
  __builtin_unreachable();
}

/// Ends the running context and runs `entry(argument)` on `fresh`, which is another stack.
[[noreturn, gnu::always_inline]] inline void leave_and_start_context(stack& fresh, context_entry entry,
                                                                     void* argument) noexcept {
  announce::leave_and_start(fresh);
  cpu::leave_and_start_stack(fresh.top(), entry, argument);
  __builtin_unreachable();
}

/// Frees what the sanitizers hold for a suspended context that will never be resumed.
#if TWILL_ASAN || TWILL_TSAN
void discard_context(context& suspended) noexcept;
#else
inline void discard_context(context&) noexcept {}
#endif

}  // namespace twill::detail
