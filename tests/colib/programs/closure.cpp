// Closures on threads, with no other header of libco's.
#include "co_closure.h"

#include <pthread.h>

#include <vector>

#include "expect.h"

static void* run(void* closure) {
  static_cast<stCoClosure_t*>(closure)->exec();
  return NULL;
}

int main() {
  int total = 0;
  std::vector<int> seen;
  pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
  co_ref(ref, total, seen, guard);

  std::vector<stCoClosure_t*> work;
  for (int i = 1; i <= 4; ++i) {
    co_func(add, ref, i) {
      pthread_mutex_lock(&ref.guard);
      ref.total += i;
      ref.seen.push_back(i);
      pthread_mutex_unlock(&ref.guard);
    }
    co_func_end;
    co_func(change_copy, i) { i = 1000; }
    co_func_end;
    work.push_back(new add(ref, i));
    work.push_back(new change_copy(i));
  }

  std::vector<pthread_t> threads(work.size());
  for (size_t i = 0; i < work.size(); ++i) EXPECT(pthread_create(&threads[i], NULL, run, work[i]) == 0);
  for (size_t i = 0; i < work.size(); ++i) {
    pthread_join(threads[i], NULL);
    delete work[i];
  }
  EXPECT(total == 10 && seen.size() == 4);
}
