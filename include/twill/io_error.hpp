#pragma once

#include <system_error>
#include <type_traits>

namespace twill {

/// The I/O errors that have no `errno` value. They compare with a `std::error_code`.
enum class io_errc {
  unexpected_end = 1,  ///< The stream or file ended before all that was asked for.
  line_too_long,       ///< A line is past the limit of `buffered`.
  host_not_found,      ///< The name does not exist, or has no address.
  resolver_busy,       ///< The name server did not answer, or failed for now.
  resolver_failed,     ///< The lookup failed for good.
};

std::error_code make_error_code(io_errc error) noexcept;

namespace detail {

/// The error in what a system call gave, which is minus an errno value if it failed.
inline std::error_code error_in(long result) noexcept {
  return {result < 0 ? static_cast<int>(-result) : 0, std::system_category()};
}

}  // namespace detail
}  // namespace twill

template <>
struct std::is_error_code_enum<twill::io_errc> : std::true_type {};
