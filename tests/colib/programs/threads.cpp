// An empty loop on each of several threads.
#include "co_routine.h"
#include "co_routine_inner.h"

#include <fcntl.h>
#include <string.h>

#include "expect.h"

int loop(void* turns) { return ++*static_cast<int*>(turns) < 5 ? 0 : -1; }

static void* run(void* turns) {
  stCoEpoll_t* const own = co_get_epoll_ct();
  co_eventloop(own, loop, turns);
  return NULL;
}

int main() {
  // Programs fork before their first call, so loading the library must have started no thread, and
  // opened no descriptor. One that a process inherits cannot be close-on-exec, as all of twill's are.
  EXPECT(co_self() == NULL);
  for (int fd = 0; fd < 1024; ++fd) EXPECT(fcntl(fd, F_GETFD) != FD_CLOEXEC);
  bool one_thread = false;
  FILE* const status = fopen("/proc/self/status", "r");
  for (char line[256]; fgets(line, sizeof line, status) != NULL;)
    one_thread |= strcmp(line, "Threads:\t1\n") == 0;
  fclose(status);
  EXPECT(one_thread);

  pthread_t threads[8];
  int turns[8] = {};
  for (int i = 0; i < 8; ++i) EXPECT(pthread_create(&threads[i], NULL, run, &turns[i]) == 0);
  for (int i = 0; i < 8; ++i) EXPECT(pthread_join(threads[i], NULL) == 0 && turns[i] == 5);
}
