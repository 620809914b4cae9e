#pragma once

#include <initializer_list>
#include <memory>

#include <twill/detail/io/readiness.hpp>
#include <twill/detail/wait/async_call.hpp>

namespace twill {
namespace detail {

struct signal_queue;

struct signal_queue_closer {
  void operator()(signal_queue* queue) const noexcept;
};

/// Gives the number of the next signal.
struct next_signal_call {
  static constexpr wait_kind kind{.name = "signal"};
  static constexpr poll_events events = poll_in;
  call_result operator()(int fd) const noexcept;

  signal_queue* queue;
};

}  // namespace detail

/// Catches signals while it lives, whichever thread they reach, and queues them for `wait`. Sets that name
/// the same signal each get it. When the last of them goes, and in a forked child, the earlier disposition is
/// back.
///
///     twill::signal_set stop{SIGINT, SIGTERM};
///     stop.wait();
///     listener.close();
class signal_set {
  using operation = detail::io_operation<detail::next_signal_call>;

 public:
  /// Throws `std::invalid_argument` for no signal, for one that cannot be caught, and for a fault such as
  /// `SIGSEGV`, whose instruction would run again at once. Throws `std::system_error` if out of descriptors.
  explicit signal_set(std::initializer_list<int> signals);

  /// Parks until a signal is queued, and returns its number. Each goes to one of those who wait. Throws
  /// `cancelled`, and then has taken none. Throws `std::logic_error` after a move and in a forked child.
  int wait();

  /// The twin of `wait`, for `co_await`.
  auto async_wait() {
    return detail::async_wait_on([this] { return next_signal(); },
                                 [](const operation& ended, detail::wait_status status) {
                                   detail::took_effect(status);
                                   return signal_from(ended);
                                 });
  }

 private:
  operation next_signal() const;
  static int signal_from(const operation& ended);

  std::unique_ptr<detail::signal_queue, detail::signal_queue_closer> queue_;
};

}  // namespace twill
