// A ucontext has its own signal mask and floating-point environment, while twill's switch leaves both with
// the thread. So the leaving side hands its own over, and swapcontext, which gives no chance to, is not used.
#include <twill/detail/context/switch_portable.hpp>

#include <ucontext.h>

#include <cfenv>
#include <csignal>
#include <cstdint>

// AddressSanitizer would move the contexts to a stack of its own, and ThreadSanitizer would record calls that
// never return. They have been told of the switch already.
#if defined(__clang__)
#define TWILL_SWITCHES [[gnu::noinline, clang::disable_sanitizer_instrumentation]]
#else
#define TWILL_SWITCHES [[gnu::noipa, gnu::no_sanitize_address, gnu::no_sanitize_thread]]
#endif

namespace twill::detail {
namespace {

struct suspended_context {
  ucontext_t registers;
  std::fenv_t handed_over;
};

// A shared stack is copied from the saved stack pointer up, so nothing that its function needs may lie below.
// The context is therefore the lowest thing in the frame, by alloca, but for the words that some ABIs keep at
// the stack pointer itself. The saved pointer is this much lower still, to take those in.
constexpr std::size_t linkage_room = 256;

suspended_context& context_at(void* saved_sp) noexcept {
  return *reinterpret_cast<suspended_context*>(static_cast<std::byte*>(saved_sp) + linkage_room);
}

// makecontext passes only ints.
constexpr unsigned half_bits = 32;

TWILL_SWITCHES void call_entry(unsigned entry_high, unsigned entry_low, unsigned high, unsigned low) {
  const auto entry = reinterpret_cast<context_entry>(std::uintptr_t{entry_high} << half_bits | entry_low);
  entry(reinterpret_cast<void*>(std::uintptr_t{high} << half_bits | low));
}

TWILL_SWITCHES void resume(void* target, const sigset_t& mask) noexcept {
  suspended_context& next = context_at(target);
  next.registers.uc_sigmask = mask;
  std::fegetenv(&next.handed_over);
  setcontext(&next.registers);
}

// Goes to `target` if there is no `entry`, and otherwise takes it for the top of a fresh stack.
TWILL_SWITCHES void suspend_for(void** save, void* target, context_entry entry, void* argument) noexcept {
  const volatile std::size_t size = sizeof(suspended_context);  // A constant would make it an ordinary local.
  auto* const own = static_cast<suspended_context*>(__builtin_alloca(size));
  volatile bool has_left = false;
  getcontext(&own->registers);
  if (has_left) {
    std::fesetenv(&own->handed_over);
    return;
  }
  has_left = true;
  *save = reinterpret_cast<std::byte*>(own) - linkage_room;
  entry == nullptr ? resume(target, own->registers.uc_sigmask)
                   : cpu::leave_and_start_stack(target, entry, argument);
}

}  // namespace

template <std::size_t>
TWILL_SWITCHES void cpu::switch_stack(void** save, void* target) noexcept {
  suspend_for(save, target, nullptr, nullptr);
}

template <std::size_t>
TWILL_SWITCHES void cpu::start_stack(void** save, void* top, context_entry entry, void* argument) noexcept {
  suspend_for(save, top, entry, argument);
}

template <std::size_t>
TWILL_SWITCHES void cpu::leave_stack(void**, void* target) noexcept {
  sigset_t mask{};
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  resume(target, mask);
}

TWILL_SWITCHES void cpu::leave_and_start_stack(void* top, context_entry entry, void* argument) noexcept {
  constexpr std::size_t nominal_size = 1024;  // Only the end of the stack matters to makecontext.
  ucontext_t fresh;
  getcontext(&fresh);
  fresh.uc_link = nullptr;
  fresh.uc_stack.ss_sp = static_cast<std::byte*>(top) - nominal_size;
  fresh.uc_stack.ss_size = nominal_size;
  const auto function = reinterpret_cast<std::uintptr_t>(entry);
  const auto pointer = reinterpret_cast<std::uintptr_t>(argument);
  makecontext(&fresh, reinterpret_cast<void (*)()>(&call_entry), 4,
              static_cast<unsigned>(function >> half_bits), static_cast<unsigned>(function),
              static_cast<unsigned>(pointer >> half_bits), static_cast<unsigned>(pointer));
  setcontext(&fresh);
}

template void cpu::switch_stack<>(void**, void*) noexcept;
template void cpu::start_stack<>(void**, void*, context_entry, void*) noexcept;
template void cpu::leave_stack<>(void**, void*) noexcept;

fp_state fp_state::current() noexcept { return {std::fegetround(), fegetexcept()}; }

fp_state fp_state::initial() noexcept { return {FE_TONEAREST, 0}; }

void fp_state::load() const noexcept {
  if (same_control(current())) return;
  std::fesetround(rounding);
  fedisableexcept(FE_ALL_EXCEPT & ~traps);
  feenableexcept(traps);
}

}  // namespace twill::detail
