#pragma once

#include <concepts>
#include <system_error>
#include <utility>

#include <twill/detail/io/error_sink.hpp>
#include <twill/detail/io/readiness.hpp>
#include <twill/detail/sync/select_operation.hpp>

namespace twill {

/// Parks until a read of `fd` would not block, which includes its end and an error. `fd` is anything that
/// poll(2) takes, and stays the caller's; a regular file is always ready. Any number may wait at once.
///
/// Throws `cancelled`. Throws `std::system_error`, or sets `error`, if `fd` is not open or twill closes it
/// meanwhile. Only with the hooks does a plain close(2) end the wait.
void wait_readable(int fd);
void wait_readable(int fd, std::error_code& error);

/// As `wait_readable`, for a write.
void wait_writable(int fd);
void wait_writable(int fd, std::error_code& error);

/// Their twins, for `co_await`. `error` is an optional `std::error_code&`.
task<> async_wait_readable(int fd, detail::error_sink error = {});
task<> async_wait_writable(int fd, detail::error_sink error = {});

namespace detail {

/// A poll_operation that throws its failure, which a case's handler has no way to learn of.
struct descriptor_case_operation : poll_operation {
  using poll_operation::poll_operation;

  bool attempt() {
    if (!poll_operation::attempt()) return false;
    finish();
    return true;
  }
};

}  // namespace detail

/// A case of `select`, ready when `wait_readable(fd)` would return. It reads nothing. `select` throws
/// `std::system_error` if `fd` is not open or twill closes it meanwhile.
template <std::invocable Handler>
[[nodiscard]] auto on_readable(int fd, Handler handler) {
  return detail::operation_case([fd] { return detail::descriptor_case_operation(fd, detail::poll_in); },
                                std::move(handler));
}

/// As `on_readable`, for a write.
template <std::invocable Handler>
[[nodiscard]] auto on_writable(int fd, Handler handler) {
  return detail::operation_case([fd] { return detail::descriptor_case_operation(fd, detail::poll_out); },
                                std::move(handler));
}

}  // namespace twill
