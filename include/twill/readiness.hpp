#pragma once

#include <system_error>

#include <twill/detail/io/error_sink.hpp>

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

}  // namespace twill
