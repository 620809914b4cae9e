// The program that tools_test.py looks at. Its first argument names what it does.
#include <pthread.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <twill/channel.hpp>
#include <twill/coroutine.hpp>
#include <twill/inspect.hpp>
#include <twill/mutex.hpp>
#include <twill/runtime.hpp>
#include <twill/task.hpp>
#include <twill/this_fiber.hpp>
#include <twill/trace.hpp>

extern "C" [[gnu::noinline]] void stop_here() { asm volatile(""); }

namespace {

using namespace std::chrono_literals;
using twill::go;
using twill::spawn;
using twill::this_fiber::yield;

const char* path = nullptr;

template <class F>
void run_alone(F fn) {
  twill::runtime({.workers = 1, .spare_threads = 0}).run(fn);
}

void hold_secret(int secret) {
  [[maybe_unused]] const volatile int doubled = 2 * secret;
  twill::this_fiber::sleep_for(1h);
}

void resume_holder(int outer_secret) {
  twill::coroutine([=] { hold_secret(outer_secret + 1); }).resume();
}

twill::task<> leaf_task() { co_await twill::async_sleep_for(1h); }
twill::task<> root_task() { co_await leaf_task(); }

void parked() {
  run_alone([] {
    go({.name = "own\x1b"}, hold_secret, 11);
    go({.name = "moved", .shared_stack = true}, hold_secret, 22);
    go({.name = "inside", .shared_stack = true}, resume_holder, 33);
    go({.name = "occupant", .shared_stack = true}, hold_secret, 44);
    go({.name = "stackless"}, root_task());
    yield();
    go({.name = "unstarted"}, [] {});
    stop_here();
  });
}

void traced() {
  std::optional<twill::trace> trace;  // It outlives the runtime.
  twill::runtime runtime({.workers = 2, .spare_threads = 0});
  trace.emplace(runtime, path);
  runtime.run([] {
    const twill::channel<int> numbers;
    auto receiver = spawn({.name = "receiver", .worker = 1}, [&] { numbers.recv(); });
    while (receiver.state() != twill::fiber_state::waiting) twill::this_fiber::sleep_for(1ms);
    spawn({.name = "sender", .worker = 0}, [&] { numbers.send(1); }).join();
    receiver.join();
    using namespace std::string_view_literals;
    spawn({.name = "\"},{\\ \n\0 é \xff"sv}, yield).join();
    spawn({.name = std::string(5000, 'x')}, [] {}).join();
    spawn({.name = "stackless"}, []() -> twill::task<> { co_await twill::async_yield(); }).join();
    spawn({.name = "parent", .worker = 0}, [] {
      spawn({.name = "child", .worker = 0}, [] {}).join();
    }).join();
  });
}

void overtraced() {
  twill::runtime runtime({.workers = 1, .spare_threads = 0});
  runtime.run([&] {
    const twill::trace trace(runtime, path, {.memory = 256 << 10});
    for (int turn = 0; turn < 20'000; ++turn) yield();
    spawn({.name = "last"}, [] {}).join();
  });
}

template <class F>
void crash_by(F fn) {
  const twill::crash_report report;
  run_alone([&] {
    go({.name = "bystander"}, hold_secret, 1);
    yield();
    spawn({.name = "culprit"}, fn).join();
  });
}

__attribute__((no_sanitize("undefined"))) void write_to(volatile int* address) { *address = 1; }

int recurse(int depth) { return depth < 0 ? 0 : recurse(depth + 1) + 1; }

void abort_outside_fibers() {
  std::signal(SIGABRT, [](int) { _exit(7); });
  const twill::crash_report report;
  std::abort();
}

void yield_holding(std::mutex& lock) {
  const std::lock_guard guard(lock);
  yield();
}

void hold_os_mutex(unsigned workers) {
  std::mutex lock;
  twill::runtime({.workers = workers, .spare_threads = 2}).run([&] {
    for (int i = 0; i < 100; ++i) go(yield_holding, std::ref(lock));
    twill::this_fiber::sleep_for(1h);
  });
}

void hold_os_rwlock() {
  pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
  run_alone([&] {
    pthread_rwlock_rdlock(&lock);
    go([&] { pthread_rwlock_wrlock(&lock); });
    yield();
  });
}

void cross_locks() {
  twill::mutex lock;
  run_alone([&] {
    lock.lock();
    spawn({.name = "child"}, [&] { lock.lock(); }).join();
  });
}

void use_after_free() {
  run_alone([] {
    auto owned = std::make_unique<int>(1);
    auto user = spawn([address = owned.get()] {
      yield();
      write_to(address);
    });
    spawn([&] { owned.reset(); }).join();
    user.join();
  });
}

void add_one(int& count) { ++count; }

void race(unsigned workers) {
  int count = 0;
  std::atomic<unsigned> arrived = 0;
  const auto add = [&] {
    // On two workers, each gets one.
    arrived.fetch_add(1, std::memory_order_relaxed);
    while (arrived.load(std::memory_order_relaxed) < workers) {
    }
    add_one(count);
  };
  twill::runtime({.workers = workers}).run([&] {
    auto first = spawn(add);
    auto second = spawn(add);
    first.join();
    second.join();
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenes{
      {"parked", parked},
      {"traced", traced},
      {"overtraced", overtraced},
      {"fault", [] { crash_by([] { write_to(nullptr); }); }},
      {"overflow", [] { crash_by([] { recurse(0); }); }},
      {"abort", abort_outside_fibers},
      {"os_mutex_1", [] { hold_os_mutex(1); }},
      {"os_mutex_2", [] { hold_os_mutex(2); }},
      {"os_rwlock", hold_os_rwlock},
      {"deadlock", cross_locks},
      {"use_after_free", use_after_free},
      {"race_1", [] { race(1); }},
      {"race_2", [] { race(2); }},
  };
  if (argc < 2) return 2;
  path = argv[2];
  alarm(150);  // Some scenes never end by themselves.
  scenes.at(argv[1])();
}
