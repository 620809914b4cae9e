// An echo server as libco's users write one, in C++98. Each process has a pool of coroutines, and one more
// that accepts connections and hands them out.

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <vector>

#include "arguments.h"
#include "co_routine.h"

int co_accept(int fd, sockaddr* address, socklen_t* size);

namespace {

struct worker {
  stCoRoutine_t* co;
  int connection;
};

std::vector<worker*> idle;

void make_nonblocking(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }

void wait_for(int fd, short events) {
  pollfd request = {fd, events, 0};
  co_poll(co_get_epoll_ct(), &request, 1, -1);
}

void echo(int fd) {
  char buffer[16 * 1024];
  for (;;) {
    wait_for(fd, POLLIN);
    const ssize_t size = read(fd, buffer, sizeof buffer);
    if (size == 0 || (size < 0 && errno != EAGAIN)) return;
    for (ssize_t sent = 0; sent < size;) {
      const ssize_t more = write(fd, buffer + sent, static_cast<size_t>(size - sent));
      if (more >= 0) {
        sent += more;
      } else if (errno == EAGAIN) {
        wait_for(fd, POLLOUT);
      } else {
        return;
      }
    }
  }
}

void* serve(void* given) {
  co_enable_hook_sys();
  worker* const self = static_cast<worker*>(given);
  for (;;) {
    idle.push_back(self);
    co_yield_ct();
    echo(self->connection);
    close(self->connection);
  }
}

void nap() {
  pollfd none = {-1, 0, 0};
  poll(&none, 1, 10);
}

void* hand_out(void* given) {
  co_enable_hook_sys();
  const int listener = *static_cast<int*>(given);
  for (;;) {
    while (idle.empty()) nap();
    const int connection = co_accept(listener, NULL, NULL);
    if (connection < 0) {
      errno == EAGAIN ? wait_for(listener, POLLIN) : nap();  // Descriptors may have run out.
      continue;
    }
    make_nonblocking(connection);
    worker* const next = idle.back();
    idle.pop_back();
    next->connection = connection;
    co_resume(next->co);
  }
}

int listen_on(sockaddr_in address) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  socklen_t size = sizeof address;
  require(bind(listener, reinterpret_cast<sockaddr*>(&address), size) == 0, "bind");
  require(listen(listener, SOMAXCONN) == 0, "listen");
  make_nonblocking(listener);
  getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size);
  printf("listening on %s:%d\n", inet_ntoa(address.sin_addr), ntohs(address.sin_port));
  fflush(stdout);
  return listener;
}

// Each child ends with its parent.
void fork_children(long count) {
  const pid_t parent = getpid();
  for (; count > 0 && getpid() == parent; --count) require(fork() >= 0, "fork");
  if (getpid() == parent) return;
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent) exit(0);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    fprintf(stderr, "usage: %s IP PORT COROUTINES PROCESSES\nPort 0 picks a free one.\n", argv[0]);
    return 2;
  }
  const arguments given(argv);
  signal(SIGPIPE, SIG_IGN);
  int listener = listen_on(given.address);
  fork_children(given.processes - 1);

  std::vector<worker> workers(given.coroutines);
  for (size_t i = 0; i < workers.size(); ++i) {
    require(co_create(&workers[i].co, NULL, serve, &workers[i]) == 0, "co_create");
    co_resume(workers[i].co);
  }
  stCoRoutine_t* acceptor;
  require(co_create(&acceptor, NULL, hand_out, &listener) == 0, "co_create");
  co_resume(acceptor);
  co_eventloop(co_get_epoll_ct(), NULL, NULL);
}
