// An echo client as libco's users write one, in C++98. Each coroutine is plain blocking code, which the hooks
// make concurrent.

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

#include "arguments.h"
#include "co_routine.h"

namespace {

struct load {
  sockaddr_in server;
  long requests;  // For each coroutine.
  size_t running;
  long echoes;
};

void read_exactly(int fd, char* bytes, size_t size) {
  while (size > 0) {
    const ssize_t got = read(fd, bytes, size);
    if (got < 0 && errno == EAGAIN) continue;  // libco's reads give up after a second.
    if (got == 0) errno = ECONNRESET;
    require(got > 0, "read");
    bytes += got;
    size -= static_cast<size_t>(got);
  }
}

void* converse(void* given) {
  co_enable_hook_sys();
  load& work = *static_cast<load*>(given);
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  require(fd >= 0, "socket");
  require(connect(fd, reinterpret_cast<sockaddr*>(&work.server), sizeof work.server) == 0, "connect");
  for (long request = 0; request < work.requests; ++request) {
    char reply[sizeof request];
    require(write(fd, &request, sizeof request) == static_cast<ssize_t>(sizeof request), "write");
    read_exactly(fd, reply, sizeof reply);
    errno = EBADMSG;
    require(memcmp(reply, &request, sizeof reply) == 0, "the echo");
    ++work.echoes;
  }
  close(fd);
  --work.running;
  return NULL;
}

int until_done(void* work) { return static_cast<load*>(work)->running > 0 ? 0 : -1; }

void run(load work) {
  std::vector<stCoRoutine_t*> clients(work.running);
  for (size_t i = 0; i < clients.size(); ++i) {
    require(co_create(&clients[i], NULL, converse, &work) == 0, "co_create");
    co_resume(clients[i]);
  }
  co_eventloop(co_get_epoll_ct(), until_done, &work);
  for (size_t i = 0; i < clients.size(); ++i) co_release(clients[i]);
  printf("%ld echoes\n", work.echoes);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) {
    fprintf(stderr, "usage: %s IP PORT COROUTINES PROCESSES REQUESTS\n", argv[0]);
    return 2;
  }
  const arguments given(argv);
  const load work = {given.address, number_from(argv[5], "REQUESTS", 1, 1000000000), given.coroutines, 0};
  signal(SIGPIPE, SIG_IGN);
  for (long i = 0; i < given.processes; ++i) {
    const pid_t child = fork();
    require(child >= 0, "fork");
    if (child > 0) continue;
    run(work);
    return 0;
  }
  bool failed = false;
  for (int status = 0; wait(&status) > 0;) failed = failed || status != 0;
  return failed ? 1 : 0;
}
