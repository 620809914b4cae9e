#pragma once

#include <pthread.h>

#include <utility>

#include <twill/detail/base/error.hpp>

namespace twill::detail::colib {

/// A `T` for each thread that asks for one. It is destroyed when its thread ends, after that thread's
/// `thread_local` objects, and never by `exit`: so destructors of both kinds may still use it.
template <class T>
class thread_owned {
 public:
  static T* find() noexcept { return instance_; }

  /// Throws std::bad_alloc.
  static T& get() {
    if (instance_ == nullptr) [[unlikely]] {
      static const pthread_key_t key = make_key();
      instance_ = new T;
      pthread_setspecific(key, instance_);
    }
    return *instance_;
  }

 private:
  static pthread_key_t make_key() noexcept {
    pthread_key_t key{};
    if (pthread_key_create(&key, [](void*) { delete std::exchange(instance_, nullptr); }) != 0) {
      fatal("the process has no pthread key left");
    }
    return key;
  }

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local T* instance_ = nullptr;
};

}  // namespace twill::detail::colib
