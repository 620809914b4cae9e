// co_yield by its old name, where the language allows that, and a mutex.
#include "co_comm.h"
#include "co_routine_inner.h"
#include "co_twill.h"

#include "expect.h"

static void* hold(void* mutex) {
  const clsSmartLock guard(static_cast<clsCoMutex*>(mutex));
#if __cplusplus <= 201703L
  co_yield (co_self());
#else
  co_yield_ct();
#endif
  return NULL;
}

int main() {
  clsCoMutex mutex;
  stCoRoutine_t* co;
  co_create(&co, NULL, hold, &mutex);
  co_resume(co);
  EXPECT(co->cStart && !co->cEnd);
  co_resume(co);
  EXPECT(co->cEnd);
  co_free(co);
}
