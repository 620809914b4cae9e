// The out-of-line half of what context.hpp tells the sanitizers.
#include <twill/detail/context/context.hpp>

#if TWILL_ASAN

#include <sanitizer/asan_interface.h>

#include "context/leak_roots.hpp"

// These functions juggle fake stacks, so their own locals must not live on one.
#define TWILL_UNCHECKED [[gnu::no_sanitize_address]]

namespace twill::detail {
namespace {

// AddressSanitizer tells a stack's bounds only on leaving it, so this pretends to leave and come back.
TWILL_UNCHECKED void learn_bounds(context& running) noexcept {
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, nullptr, 0);
  __sanitizer_finish_switch_fiber(fake_stack, &running.stack_bottom, &running.stack_size);
  __sanitizer_start_switch_fiber(&fake_stack, running.stack_bottom, running.stack_size);
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

// Frames that never return leave their red zones behind, for the stack's next user to trip over.
void unpoison_frames(const context& dead) noexcept {
  const char* top = static_cast<const char*>(dead.stack_bottom) + dead.stack_size;
  __asan_unpoison_memory_region(dead.sp, static_cast<std::size_t>(top - static_cast<const char*>(dead.sp)));
}

TWILL_UNCHECKED void* suspend(context& from, const void* bottom, std::size_t size) noexcept {
  learn_bounds(from);
  // The switch is yet to save its registers, a little below this frame.
  const auto* limit = static_cast<const char*>(from.stack_bottom);
  const auto* frame = static_cast<const char*>(__builtin_frame_address(0));
  const char* low = frame - (frame - limit < 256 ? frame - limit : 256);
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, bottom, size);
  from.leak_root = add_leak_root(low, limit + from.stack_size, fake_stack);
  return from.leak_root;
}

TWILL_UNCHECKED void end(const void* bottom, std::size_t size) noexcept {
  context dying{};
  dying.sp = __builtin_frame_address(0);
  learn_bounds(dying);
  unpoison_frames(dying);
  __sanitizer_start_switch_fiber(nullptr, bottom, size);
}

std::size_t extent(const stack& of) noexcept {
  return static_cast<std::size_t>(static_cast<std::byte*>(of.top()) - of.limit);
}

}  // namespace

void* announce::switch_to(context& from, const context& to) noexcept {
  return suspend(from, to.stack_bottom, to.stack_size);
}
void* announce::start(context& from, const stack& fresh) noexcept {
  return suspend(from, fresh.limit, extent(fresh));
}
void announce::leave(const context& to) noexcept { end(to.stack_bottom, to.stack_size); }
void announce::leave_and_start(const stack& fresh) noexcept { end(fresh.limit, extent(fresh)); }

void announce::arrival(void* token) noexcept {
  auto* root = static_cast<leak_root*>(token);
  __sanitizer_finish_switch_fiber(root != nullptr ? fake_stack_of(root) : nullptr, nullptr, nullptr);
  if (root != nullptr) remove_leak_root(root);
}

// A fake stack is freed only by its owner's last switch, so this acts one out.
TWILL_UNCHECKED void discard_context(context& suspended) noexcept {
  unpoison_frames(suspended);
  auto* root = static_cast<leak_root*>(suspended.leak_root);
  void* dead_fake_stack = fake_stack_of(root);
  remove_leak_root(root);
  context self{};
  void* own_fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&own_fake_stack, suspended.stack_bottom, suspended.stack_size);
  __sanitizer_finish_switch_fiber(dead_fake_stack, &self.stack_bottom, &self.stack_size);
  __sanitizer_start_switch_fiber(nullptr, self.stack_bottom, self.stack_size);
  __sanitizer_finish_switch_fiber(own_fake_stack, nullptr, nullptr);
}

}  // namespace twill::detail

#elif TWILL_TSAN

#include <sanitizer/tsan_interface.h>

#include <twill/detail/base/atomic.hpp>

#include "base/race_check.hpp"

extern "C" std::size_t __tsan_testonly_shadow_stack_current_size();

namespace twill::detail {
namespace {

// Making a fiber is slow, so some are kept for reuse. A slot is null or owns one; storing is release
// and taking acquire. There is no lock for a fork to catch held.
constinit atomic<void*> idle_fibers[64]{};

}  // namespace

void* announce::current_fiber() noexcept { return __tsan_get_current_fiber(); }

void* announce::take_fiber() noexcept {
  for (atomic<void*>& slot : idle_fibers) {
    if (slot.load(relaxed) == nullptr) continue;
    if (void* fiber = slot.exchange(nullptr, acquire)) return fiber;
  }
  return __tsan_create_fiber(0);
}

void announce::retire_fiber(void* fiber) noexcept {
  if (race_check::between_fibers()) return __tsan_destroy_fiber(fiber);
  for (atomic<void*>& slot : idle_fibers) {
    void* empty = nullptr;
    if (slot.load(relaxed) == nullptr && slot.compare_exchange_strong(empty, fiber, release, relaxed)) return;
  }
  __tsan_destroy_fiber(fiber);
}

// Uninstrumented, so that it does not count itself.
#if defined(__clang__)
[[clang::disable_sanitizer_instrumentation]]
#else
[[gnu::no_sanitize_thread]]
#endif
[[gnu::noinline]] std::size_t
announce::frames_on_fiber() noexcept {
  return __tsan_testonly_shadow_stack_current_size();
}

void discard_context(context& suspended) noexcept { announce::retire_fiber(suspended.tsan_fiber); }

}  // namespace twill::detail

#endif
