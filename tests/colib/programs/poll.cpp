// Non-blocking connects and a poll of them all: first straight from main, and then in ten coroutines.
#include "co_routine.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "expect.h"

struct stEndPoint {
  sockaddr_in address;
};

struct task_t {
  stCoRoutine_t* co;
  stEndPoint* server;
};

static int started;
static int ended;

static void SetAddr(sockaddr_in& address) {
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
}

static void* connect_all(void* given) {
  co_enable_hook_sys();
  const task_t& task = *static_cast<task_t*>(given);
  EXPECT(co_self() == task.co);
  pollfd pending[3];
  for (int i = 0; i < 3; ++i) {
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
    EXPECT(connect(fd, reinterpret_cast<sockaddr*>(task.server), sizeof(sockaddr_in)) == 0 ||
           errno == EINPROGRESS);
    pending[i].fd = fd;
    pending[i].events = POLLOUT | POLLERR | POLLHUP;
  }
  for (int left = 3; left > 0;) {
    EXPECT(poll(pending, 3, 60000) > 0);
    for (int i = 0; i < 3; ++i) {
      if (pending[i].revents == 0) continue;
      EXPECT(pending[i].revents == POLLOUT && close(pending[i].fd) == 0);
      pending[i].fd = -1;
      --left;
    }
  }
  if (task.co == NULL) return NULL;
  EXPECT(started == 10);  // So each poll suspended its coroutine.
  if (++ended == 10) _exit(0);
  return NULL;
}

int main() {
  stEndPoint server = {};
  SetAddr(server.address);
  sockaddr* const address = reinterpret_cast<sockaddr*>(&server);
  socklen_t size = sizeof server.address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  EXPECT(bind(listener, address, size) == 0 && listen(listener, 64) == 0);
  getsockname(listener, address, &size);

  task_t tasks[11];
  for (int i = 0; i < 11; ++i) {
    tasks[i].co = NULL;
    tasks[i].server = &server;
  }
  connect_all(&tasks[10]);
  for (; started < 10; ++started) {
    co_create(&tasks[started].co, NULL, connect_all, &tasks[started]);
    co_resume(tasks[started].co);
  }
  co_eventloop(co_get_epoll_ct(), NULL, NULL);
  return 1;
}
