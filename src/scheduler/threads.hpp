#pragma once

#include <pthread.h>

#include <csignal>
#include <span>
#include <string>

namespace twill::detail {

struct thread_options {
  std::string name;
  const sigset_t* blocked_signals = nullptr;  ///< Null: as the calling thread.
  std::span<const unsigned> cpus{};           ///< Empty: as the calling thread.
};

/// Starts a joinable thread. Throws std::system_error, naming it.
pthread_t start_thread(const thread_options& options, void* (*entry)(void*), void* argument);

/// Readies a thread that twill started to run fibers.
void adjust_worker_thread() noexcept;

/// The part of that which a borrowed thread needs too: it makes worker_thread_is_exiting() work.
void watch_for_process_exit() noexcept;

/// Whether the calling worker thread is inside `exit`, which a fiber called.
bool worker_thread_is_exiting() noexcept;

}  // namespace twill::detail
