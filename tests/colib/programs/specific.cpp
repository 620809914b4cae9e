// Ten coroutines, each with its own copy of a global.
#include "co_routine_specific.h"

#include "co_routine.h"

#include "expect.h"

struct stRoutineSpecificData_t {
  long idx;
};

CO_ROUTINE_SPECIFIC(stRoutineSpecificData_t, __routine);

static stCoRoutine_t* routines[10];
static int ended;

void* RoutineFunc(void* slot) {
  co_enable_hook_sys();
  EXPECT(__routine->idx == 0);
  __routine->idx = static_cast<stCoRoutine_t**>(slot) - routines;
  poll(NULL, 0, 1);
  EXPECT(routines[__routine->idx] == co_self());
  if (++ended == 10) _exit(0);
  return NULL;
}

int main() {
  for (int i = 0; i < 10; ++i) {
    co_create(&routines[i], NULL, RoutineFunc, &routines[i]);
    co_resume(routines[i]);
  }
  EXPECT(ended == 0);
  co_eventloop(co_get_epoll_ct(), NULL, NULL);
  return 1;
}
