#include <twill/clock.hpp>

#include <twill/detail/base/thread_state.hpp>

namespace twill {

clock::time_point clock::now() noexcept {
  if (const time_point* simulated = detail::this_thread().virtual_now) [[unlikely]] {
    return *simulated;
  }
  return std::chrono::steady_clock::now();
}

}  // namespace twill
