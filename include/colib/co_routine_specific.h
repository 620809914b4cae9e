// Data of which each coroutine has its own copy.
#pragma once

// NOLINTBEGIN(modernize-*)

#include <pthread.h>
#include <stdlib.h>

/// `pthread_setspecific` with a slot for each coroutine, whose value the key's destructor never sees.
int co_setspecific(pthread_key_t key, const void* value);

/// `pthread_getspecific` likewise.
void* co_getspecific(pthread_key_t key);

namespace twill {
namespace detail {

/// The caller's object for the variable whose number is in `*number`, which is 0 until the first use.
void* co_specific_object(unsigned* number, size_t size, size_t alignment);

/// An aggregate, so that it is ready before any constructor runs.
template <class T>
struct co_specific {
  T* operator->() { return static_cast<T*>(co_specific_object(&twill_number, sizeof(T), __alignof__(T))); }

  unsigned twill_number;
};

}  // namespace detail
}  // namespace twill

/// Defines `name`, at namespace scope and private to the source file. `name->member` reaches a `Type` that
/// belongs to the running coroutine, or outside one to the thread. It starts as zeros and is freed with its
/// owner; no constructor or destructor runs.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define CO_ROUTINE_SPECIFIC(Type, name) \
  static ::twill::detail::co_specific<Type> name __attribute__((unused));

// NOLINTEND(modernize-*)
