#include "scheduler/threads.hpp"

#include <sys/prctl.h>

#include <twill/detail/base/error.hpp>

#include "scheduler/cpus.hpp"

namespace twill::detail {
namespace {

constinit thread_local bool exiting = false;

// `exit` destroys the calling thread's thread_local objects before any static one.
struct exit_sentinel {
  ~exit_sentinel() { exiting = true; }
};

}  // namespace

pthread_t start_thread(const thread_options& options, void* (*entry)(void*), void* argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (options.blocked_signals != nullptr) pthread_attr_setsigmask_np(&attributes, options.blocked_signals);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, entry, argument);
  pthread_attr_destroy(&attributes);
  if (error != 0) throw_system_error(error, "cannot start the thread " + options.name);
  pthread_setname_np(thread, options.name.c_str());
  if (!options.cpus.empty()) bind_thread(thread, options.cpus);
  return thread;
}

void adjust_worker_thread() noexcept {
  // By default the kernel lets every timed sleep run 50 us late.
  prctl(PR_SET_TIMERSLACK, 1000);
  watch_for_process_exit();
}

void watch_for_process_exit() noexcept { thread_local const exit_sentinel sentinel; }

bool worker_thread_is_exiting() noexcept { return exiting; }

}  // namespace twill::detail
