#pragma once

#include <cstdint>
#include <string_view>
#include <system_error>
#include <vector>

#include <twill/detail/io/error_sink.hpp>
#include <twill/endpoint.hpp>
#include <twill/io_error.hpp>

namespace twill {

/// The addresses of `host`, best first, from the system's resolver. `host` may be numeric.
///
/// Parks while a pool thread looks the name up. Cancellation ends the wait at once, and leaves the lookup to
/// finish by itself. A failure is `std::system_error`, most often with `io_errc::host_not_found`.
std::vector<endpoint> resolve(std::string_view host, std::uint16_t port);
std::vector<endpoint> resolve(std::string_view host, std::uint16_t port, std::error_code& error);

/// The twin of `resolve`, for `co_await`. `error` is an optional `std::error_code&`.
task<std::vector<endpoint>> async_resolve(std::string_view host, std::uint16_t port,
                                          detail::error_sink error = {});

}  // namespace twill
