// What the colib tests share.
#pragma once

#include <co_routine_inner.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <utility>

#include "support/process.hpp"

#if TWILL_TSAN
extern "C" void AnnotateIgnoreSyncEnd(const char* file, int line);
#endif

namespace twill::test {

using namespace std::chrono_literals;

/// Owns a libco coroutine that runs `body`.
class routine {
 public:
  explicit routine(std::function<void()> body, const stCoRoutineAttr_t& attributes = {})
      : body_(std::move(body)) {
    const auto run = [](void* self) -> void* {
      static_cast<routine*>(self)->body_();
      return nullptr;
    };
    EXPECT_EQ(co_create(&handle_, &attributes, run, this), 0);
  }
  routine(const routine&) = delete;
  routine& operator=(const routine&) = delete;
  ~routine() { release(); }

  stCoRoutine_t* get() const { return handle_; }
  bool ended() const { return handle_->cEnd != 0; }
  void resume() const { co_resume(handle_); }
  void release() { co_release(std::exchange(handle_, nullptr)); }

 private:
  std::function<void()> body_;
  stCoRoutine_t* handle_ = nullptr;
};

/// One that has been resumed once.
struct started : routine {
  explicit started(std::function<void()> body, const stCoRoutineAttr_t& attributes = {})
      : routine(std::move(body), attributes) {
    resume();
  }
};

inline stCoRoutineAttr_t on_new_shared_stack() {
  stCoRoutineAttr_t attributes;
  attributes.share_stack = co_alloc_sharestack(1, 256 << 10);
  return attributes;
}

/// Runs at least one turn.
inline void loop_until(std::function<bool()> done) {
  const auto ask = [](void* test) { return (*static_cast<std::function<bool()>*>(test))() ? -1 : 0; };
  co_eventloop(co_get_epoll_ct(), ask, &done);
}

inline void run_one_turn() {
  loop_until([] { return true; });
}

template <class... Routines>
void finish(const Routines&... all) {
  loop_until([&] { return (all.ended() && ...); });
}

inline int poll_one(pollfd& request, int timeout_ms = -1) {
  return co_poll(co_get_epoll_ct(), &request, 1, timeout_ms);
}

inline void sleep_ms(int length) { co_poll(co_get_epoll_ct(), nullptr, 0, length); }

/// For a made-up clock, until whose times the loop must not sleep.
inline void run_one_turn_without_sleeping() {
  pollfd not_open{.fd = 1 << 30, .events = POLLIN, .revents = 0};
  finish(started([&] { poll_one(not_open); }));
}

inline void on_new_thread(const std::function<void()>& body) { std::thread(body).join(); }

/// Needs a suspended coroutine. ThreadSanitizer counts that as a second thread, and so would not see the
/// child's switches as ordering anything.
inline pid_t fork_with_coroutines() {
  const pid_t child = fork();
#if TWILL_TSAN
  if (child == 0) AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
#endif
  return child;
}

class stopwatch {
 public:
  std::chrono::steady_clock::duration elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Two connected stream sockets, which it closes.
struct socket_pair {
  socket_pair() {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    near = ends[0];
    far = ends[1];
  }
  socket_pair(int near_end, int far_end) : near(near_end), far(far_end) {}
  socket_pair(const socket_pair&) = delete;
  socket_pair& operator=(const socket_pair&) = delete;
  ~socket_pair() {
    close(near);
    close(far);
  }

  void send_to_near(const std::string& text = "x") const {
    EXPECT_EQ(write(far, text.data(), text.size()), std::ssize(text));
  }

  int near;
  int far;
};

}  // namespace twill::test
