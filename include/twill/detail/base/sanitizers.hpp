// Defines TWILL_ASAN and TWILL_TSAN as 1 or 0. g++ and clang announce sanitizers differently.
#pragma once

#if defined(__has_feature)
#define TWILL_HAS_FEATURE(name) __has_feature(name)
#else
#define TWILL_HAS_FEATURE(name) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || TWILL_HAS_FEATURE(address_sanitizer)
#define TWILL_ASAN 1
#else
#define TWILL_ASAN 0
#endif

#if defined(__SANITIZE_THREAD__) || TWILL_HAS_FEATURE(thread_sanitizer)
#define TWILL_TSAN 1
#else
#define TWILL_TSAN 0
#endif
