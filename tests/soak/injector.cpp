#include "injector.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <new>

#include "dice.hpp"

namespace soak {
namespace {

// Anything stronger would order the threads, and so hide races from ThreadSanitizer.
constexpr auto relaxed = std::memory_order_relaxed;

struct fault_state {
  std::atomic<bool> planned;
  std::atomic<unsigned> odds;
  std::atomic<std::uint64_t> calls;
  std::atomic<std::uint64_t> strikes;
};

constinit std::array<fault_state, all_faults.size()> states{};
constinit std::atomic<bool> disarmed{false};

fault_state& state_of(fault kind) noexcept { return states[static_cast<std::size_t>(kind)]; }

}  // namespace

std::string_view name_of(fault kind) noexcept {
  constexpr std::array<std::string_view, all_faults.size()> names{
      "allocation", "mapping", "thread", "descriptor", "signal", "reset", "cancellation"};
  return names[static_cast<std::size_t>(kind)];
}

bool is_planned(fault kind) noexcept { return state_of(kind).planned.load(relaxed); }
void set_planned(fault kind, bool planned) noexcept { state_of(kind).planned.store(planned, relaxed); }
void set_odds(fault kind, unsigned one_in) noexcept { state_of(kind).odds.store(one_in, relaxed); }

bool strikes(fault kind) noexcept {
  fault_state& state = state_of(kind);
  const unsigned odds = state.odds.load(relaxed);
  if (odds == 0 || is_disarmed() || !dice(state.calls.fetch_add(1, relaxed)).one_in(odds)) return false;
  count_strike(kind);
  return true;
}

void count_strike(fault kind) noexcept { state_of(kind).strikes.fetch_add(1, relaxed); }
std::uint64_t strikes_of(fault kind) noexcept { return state_of(kind).strikes.load(relaxed); }

void disarm() noexcept { disarmed.store(true, relaxed); }
bool is_disarmed() noexcept { return disarmed.load(relaxed); }

}  // namespace soak

// The linker sends the calls of the executable, twill's included, to these. Their own calls are not wrapped.
extern "C" {

using soak::fault;
using soak::strikes;

void* __wrap__Znwm(std::size_t size) {
  return strikes(fault::allocation) ? throw std::bad_alloc() : ::operator new(size);
}

void* __wrap__Znam(std::size_t size) {
  return strikes(fault::allocation) ? throw std::bad_alloc() : ::operator new[](size);
}

void* __wrap__ZnwmSt11align_val_t(std::size_t size, std::align_val_t alignment) {
  return strikes(fault::allocation) ? throw std::bad_alloc() : ::operator new(size, alignment);
}

void* __wrap__ZnwmRKSt9nothrow_t(std::size_t size, const std::nothrow_t& tag) {
  return strikes(fault::allocation) ? nullptr : ::operator new(size, tag);
}

void* __wrap__ZnamRKSt9nothrow_t(std::size_t size, const std::nothrow_t& tag) {
  return strikes(fault::allocation) ? nullptr : ::operator new[](size, tag);
}

void* __wrap_mmap(void* address, std::size_t size, int protection, int flags, int fd, off_t offset) {
  if (!strikes(fault::mapping)) return mmap(address, size, protection, flags, fd, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}

int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*entry)(void*),
                          void* argument) {
  return strikes(fault::thread) ? EAGAIN : pthread_create(thread, attributes, entry, argument);
}
}
