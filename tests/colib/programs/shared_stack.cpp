// Two coroutines on one stack, each with its own values at the same addresses.
#include "coctx.h"

#include "co_routine.h"
#include "co_routine_inner.h"

#include <string.h>

#include "expect.h"

static void* frames[2];
static int ended;

void* RoutineFunc(void* slot) {
  co_enable_hook_sys();
  *static_cast<void**>(slot) = __builtin_frame_address(0);
  char name[64];
  snprintf(name, sizeof name, "%p", slot);
  for (int round = 0; round < 3; ++round) {
    poll(NULL, 0, 1);
    char again[64];
    snprintf(again, sizeof again, "%p", slot);
    EXPECT(strcmp(name, again) == 0 && frames[0] == frames[1]);
  }
  if (++ended == 2) _exit(0);
  return NULL;
}

int main() {
  stCoRoutineAttr_t attr;
  attr.stack_size = 0;
  attr.share_stack = co_alloc_sharestack(1, 128 * 1024);
  stCoRoutine_t* co[2];
  for (int i = 0; i < 2; ++i) {
    co_create(&co[i], &attr, RoutineFunc, &frames[i]);
    co_resume(co[i]);
  }
  co_eventloop(co_get_epoll_ct(), NULL, NULL);
  return 1;
}
