// Three coroutines, each with its own value of one environment variable.
#include "co_routine.h"

#include <stdlib.h>
#include <string.h>

#include "expect.h"

struct stRoutineArgs_t {
  stCoRoutine_t* co;
  const char* value;
};

static int ended;

void* RoutineFunc(void* given) {
  co_enable_hook_sys();
  const char* const value = static_cast<stRoutineArgs_t*>(given)->value;
  EXPECT(getenv("CGINAME") == NULL && setenv("CGINAME", value, 1) == 0);
  poll(NULL, 0, 1);
  EXPECT(strcmp(getenv("CGINAME"), value) == 0);
  if (++ended == 3) _exit(0);
  return NULL;
}

int main() {
  const char* names[] = {"CGINAME"};
  co_set_env_list(names, 1);
  stRoutineArgs_t each[] = {{NULL, "one"}, {NULL, "two"}, {NULL, "three"}};
  for (int i = 0; i < 3; ++i) {
    co_create(&each[i].co, NULL, RoutineFunc, &each[i]);
    co_resume(each[i].co);
  }
  EXPECT(ended == 0);
  co_eventloop(co_get_epoll_ct(), NULL, NULL);
  return 1;
}
