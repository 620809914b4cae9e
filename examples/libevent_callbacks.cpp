// Fibers inside a libevent loop. A promise turns one of libevent's callbacks into a call that waits, so a
// chain of callbacks becomes a plain loop.

#include <event2/event.h>

#include <chrono>
#include <iostream>
#include <memory>
#include <stdexcept>

#include <twill/future.hpp>
#include <twill/libevent.hpp>
#include <twill/offload.hpp>

namespace {

// Stands for any call of an existing program that answers through a callback.
void call_later(event_base* base, void (*callback)(evutil_socket_t, short, void*), void* argument) {
  const timeval delay{.tv_sec = 0, .tv_usec = 10'000};
  if (event_base_once(base, -1, EV_TIMEOUT, callback, argument, &delay) != 0) {
    throw std::runtime_error("libevent refused a timer");
  }
}

// The callback owns the promise, so it stays safe to call if the fiber is cancelled and leaves first.
short wait_for_callback(event_base* base) {
  using answer = twill::promise<short>;
  auto promise = std::make_unique<answer>();
  twill::future<short> result = promise->get_future();
  const auto callback = [](evutil_socket_t, short what, void* argument) {
    std::unique_ptr<answer>(static_cast<answer*>(argument))->set_value(what);
  };
  call_later(base, callback, promise.get());
  [[maybe_unused]] const answer* const now_the_callbacks = promise.release();
  return result.get();
}

}  // namespace

int main() try {
  const std::unique_ptr<event_base, decltype(&event_base_free)> base(event_base_new(), &event_base_free);
  twill::embedded_runtime fibers;
  twill::libevent::attach(base.get(), fibers);

  auto story = fibers.spawn([&] {
    for (int step = 1; step <= 3; ++step) {
      if (wait_for_callback(base.get()) == EV_TIMEOUT) std::cout << "callback " << step << '\n';
    }
    const int answer = twill::offload([] { return 6 * 7; });
    std::cout << "another thread says " << answer << '\n';
  });
  // However the story ends, the loop then has no event left, and returns.
  const auto ending = fibers.spawn([&] {
    story.wait_for(std::chrono::minutes(1));
    twill::libevent::detach(fibers);
  });

  if (event_base_dispatch(base.get()) < 0) throw std::runtime_error("libevent's loop failed");
  story.join();
} catch (const std::exception& error) {
  std::cerr << "libevent_callbacks: " << error.what() << '\n';
  return 1;
}
