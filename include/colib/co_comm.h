// A lock for the coroutines of one thread.
#pragma once

#include "co_routine.h"

// NOLINTBEGIN(modernize-*, readability-identifier-naming)

/// First come, first served, and not recursive.
class clsCoMutex {
 public:
  clsCoMutex();
  ~clsCoMutex();

  /// Suspends the coroutine while another holds the lock.
  void CoLock();

  /// Hands the lock to the oldest waiter, which the event loop then resumes. It does not suspend.
  void CoUnLock();

 private:
  clsCoMutex(const clsCoMutex&);
  clsCoMutex& operator=(const clsCoMutex&);

  stCoCond_t* waiters_;
  bool locked_;
};

/// Holds a `clsCoMutex` until the end of its scope.
class clsSmartLock {
 public:
  clsSmartLock(clsCoMutex* mutex) : mutex_(mutex) { mutex_->CoLock(); }
  ~clsSmartLock() { mutex_->CoUnLock(); }

 private:
  clsCoMutex* mutex_;
};

// NOLINTEND(modernize-*, readability-identifier-naming)
