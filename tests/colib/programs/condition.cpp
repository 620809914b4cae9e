// A producer and a consumer. The first signal comes before the loop starts.
#include "co_routine.h"

#include "expect.h"

struct stTask_t {
  int id;
};

struct stEnv_t {
  stCoCond_t* filled;
  stTask_t tasks[5];
  int count;
};

void* Producer(void* shared) {
  co_enable_hook_sys();
  stEnv_t& env = *static_cast<stEnv_t*>(shared);
  for (; env.count < 5; poll(NULL, 0, 2)) {
    env.tasks[env.count].id = 100 + env.count;
    ++env.count;
    co_cond_signal(env.filled);
  }
  return NULL;
}

void* Consumer(void* shared) {
  co_enable_hook_sys();
  stEnv_t& env = *static_cast<stEnv_t*>(shared);
  for (int taken = 0; taken < 5; ++taken) {
    co_cond_timedwait(env.filled, -1);
    EXPECT(env.count == taken + 1 && env.tasks[taken].id == 100 + taken);
  }
  _exit(0);
}

int main() {
  stEnv_t env = {co_cond_alloc(), {}, 0};
  stCoRoutine_t* consumer;
  stCoRoutine_t* producer;
  co_create(&consumer, NULL, Consumer, &env);
  co_resume(consumer);
  co_create(&producer, NULL, Producer, &env);
  co_resume(producer);
  co_eventloop(co_get_epoll_ct(), NULL, NULL);
  return 1;
}
