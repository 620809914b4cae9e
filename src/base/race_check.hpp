// Lets ThreadSanitizer find races between fibers that share a thread. All of it is empty in other builds.
//
// By default a switch orders the two fibers, and twill's own memory is checked like the program's. With
// TWILL_RACES=fibers only the program's synchronisation orders them:
//
//  1. Every switch goes through the worker's own loop, which is `unseen`, so it passes no order on.
//  2. A spawn or a wake publishes to the fiber's record, and the fiber observes that when it arrives.
//  3. What a thread's fibers use in turn is exempt: thread-local storage, the worker and the records.
//  4. Memory passes from fiber to fiber with no history: blocks come from `operator new`, stacks are mapped
//     anew, and no sanitizer's fiber is used twice.
#pragma once

#include <cstddef>

#include <twill/detail/base/sanitizers.hpp>

namespace twill::detail::race_check {

#if TWILL_TSAN

/// Whether the environment asks for it. If not, all that follows does nothing.
bool between_fibers() noexcept;

/// What the caller has done so far happens before what follows a later observe() of `key`.
void publish(const void* key) noexcept;
void observe(const void* key) noexcept;

/// Observes every fiber that has switched to the caller.
void observe_departures() noexcept;

/// For the rest of the process's life.
void exempt(const void* memory, std::size_t size) noexcept;
void exempt_thread_locals() noexcept;

void begin_unseen() noexcept;
void end_unseen() noexcept;

#else

[[gnu::always_inline]] constexpr bool between_fibers() noexcept { return false; }
[[gnu::always_inline]] inline void publish(const void*) noexcept {}
[[gnu::always_inline]] inline void observe(const void*) noexcept {}
[[gnu::always_inline]] inline void observe_departures() noexcept {}
[[gnu::always_inline]] inline void exempt(const void*, std::size_t) noexcept {}
[[gnu::always_inline]] inline void exempt_thread_locals() noexcept {}
[[gnu::always_inline]] inline void begin_unseen() noexcept {}
[[gnu::always_inline]] inline void end_unseen() noexcept {}

#endif

/// While it lives, the caller's accesses are not checked, and its synchronisation orders nothing.
class [[maybe_unused]] unseen {
 public:
  [[gnu::always_inline]] unseen() noexcept { begin_unseen(); }
  [[gnu::always_inline]] ~unseen() { end_unseen(); }
  unseen(const unseen&) = delete;
  unseen& operator=(const unseen&) = delete;
};

}  // namespace twill::detail::race_check
