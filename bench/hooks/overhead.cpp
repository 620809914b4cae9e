// What a hook adds to a call that does not wait: its time less that of libc's own function.
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include <twill/hooks.hpp>
#include <twill/runtime.hpp>

#include "support/harness.hpp"

namespace {

using nanoseconds = std::chrono::duration<double, std::nano>;

template <class Function>
Function* in_libc(Function* hooked, const char* name) {
  auto* const plain = reinterpret_cast<Function*>(dlsym(dlopen(LIBC_SO, RTLD_LAZY), name));
  bench::check(twill::hooks_active() && plain != nullptr && plain != hooked,
               "libc has a function of its own");
  return plain;
}

// Each side makes `calls` calls, in short batches that take turns, and counts its best batch.
template <class Hooked, class Plain>
void report_difference(std::size_t calls, Hooked hooked, Plain plain) {
  constexpr std::size_t batch = 2000;
  const auto time = [](auto call) {
    std::size_t good = 0;
    const auto start = bench::clock::now();
    for (std::size_t i = 0; i < batch; ++i) good += call() ? 1U : 0U;
    const nanoseconds elapsed = bench::clock::now() - start;
    bench::check(good == batch, "every call gave what it should");
    return elapsed / double{batch};
  };
  nanoseconds best_hooked = nanoseconds::max();
  nanoseconds best_plain = nanoseconds::max();
  for (std::size_t done = 0; done < calls; done += batch) {
    best_hooked = std::min(best_hooked, time(hooked));
    best_plain = std::min(best_plain, time(plain));
  }
  bench::report("plain_ns", best_plain.count());
  bench::report("ns", (best_hooked - best_plain).count());
}

// A read of no descriptor is the shortest that there is.
void call(bench::parameters given) {
  auto* const plain_read = in_libc(&read, "read");
  char byte = 0;
  report_difference(
      given.size, [&] { return read(-1, &byte, 1) < 0; }, [&] { return plain_read(-1, &byte, 1) < 0; });
}

// In a fiber if the argument is 1. Either way the runtime has threads, without which libc skips its atomics.
void lock(bench::parameters given) {
  const auto measure = [&] {
    auto* const plain_lock = in_libc(&pthread_mutex_lock, "pthread_mutex_lock");
    auto* const plain_unlock = in_libc(&pthread_mutex_unlock, "pthread_mutex_unlock");
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    report_difference(
        given.size, [&] { return pthread_mutex_lock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0; },
        [&] { return plain_lock(&mutex) == 0 && plain_unlock(&mutex) == 0; });
  };
  twill::runtime runtime{{.workers = given.workers}};
  runtime.run([] {});
  given.argument == 1 ? runtime.run(measure) : measure();
}

const bench::workload call_workload{"call", call};
const bench::workload lock_workload{"lock", lock};

}  // namespace
