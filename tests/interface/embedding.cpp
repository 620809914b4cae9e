#include <event2/event.h>
#include <poll.h>

#include <twill/libevent.hpp>

#include "program.hpp"

void use_embedding() {
  twill::embedded_runtime fibers({.io = twill::io_backend::epoll});
  const twill::subscription watch = fibers.observe([](const twill::runtime_event&) {});
  twill::fiber<int> first = fibers.spawn([] { return 1; });
  pollfd work{.fd = fibers.poll_fd(), .events = POLLIN, .revents = 0};
  check(poll(&work, 1, -1) == 1);
  fibers.run_ready();
  check(first.join() == 1 && fibers.run([] { return 2; }) == 2);

  event_base* const base = event_base_new();
  twill::libevent::attach(base, fibers);
  const twill::fiber<> last = fibers.spawn([&] { twill::libevent::detach(fibers); });
  event_base_dispatch(base);
  event_base_free(base);
  check(fibers.stats().spawned == 3 && fibers.io() == twill::io_backend::epoll);
}
