// Counts calls of operator new, so it is a program of its own.
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <new>

#include <twill/channel.hpp>
#include <twill/scope.hpp>
#include <twill/select.hpp>

#include "support/process.hpp"
#include "support/runtimes.hpp"

#if !TWILL_ASAN && !TWILL_TSAN

namespace {
std::atomic<std::size_t> allocations{0};
std::atomic<std::size_t> releases{0};
}  // namespace

// Not inlined, or the compiler would see memory from new go to free.
[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  void* const memory = std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  ++releases;
  std::free(memory);
}

void operator delete(void* memory, std::size_t) noexcept { operator delete(memory); }

namespace twill::test {
namespace {

using namespace std::chrono_literals;

// Too large for the block pool, so that each one's room shows in the counts.
struct bulky {
  char bytes[1024];
};

TEST(channel_memory, waits_allocate_nothing_in_the_steady_state) {
  for (const std::size_t capacity : {0U, 100U}) {
    run_alone([capacity] {
      const channel<bulky> queue(capacity);
      const channel<int> silent;
      auto receiver = spawn([&] {
        while (queue.recv() && queue.recv_for(1h)) {
          select(on_recv(queue, [](auto&&) {}), on_recv(silent, [](auto&&) {}), on_timeout(1h, [] {}));
        }
      });
      for (int n = 0; n < 3000; ++n) queue.send({});
      const std::size_t before = allocations;
      for (int n = 0; n < 3000; ++n) queue.send({});
      EXPECT_EQ(allocations, before);
    });
  }
}

TEST(channel_memory, grows_with_use_and_not_with_capacity) {
  const std::size_t before = memory_in_use().mapped;
  const channel<bulky> queue(std::size_t{1} << 32);
  for (int n = 0; n < 100'000; ++n) {
    queue.send({});
    queue.recv();
  }
  EXPECT_LT(memory_in_use().mapped, before + (32 << 20));
}

TEST(channel_memory, an_unbounded_channel_gives_back_what_a_burst_took) {
  const channel<bulky> queue(unbounded);
  const auto live = [] { return allocations - releases; };
  const std::size_t before = live();
  for (int n = 0; n < 5000; ++n) queue.send({});
  EXPECT_GE(live(), before + 5000);
  while (queue.try_recv()) {
  }
  EXPECT_LT(live(), before + 100);
}

TEST(scope_memory, a_finished_child_is_freed_while_the_scope_goes_on) {
  run_alone([] {
    with_scope({.limit = 4}, [](scope& children) {
      const std::size_t before = allocations - releases;
      for (int n = 0; n < 5000; ++n) children.spawn([](const bulky&) {}, bulky{});
      EXPECT_LT(allocations - releases, before + 50);
    });
  });
}

}  // namespace
}  // namespace twill::test

#endif
