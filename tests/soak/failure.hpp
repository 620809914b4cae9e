// How the soak fails, and which errors are no failure.
#pragma once

#include <source_location>
#include <string_view>

namespace soak {

/// Makes any crash, and any failure below, end injection and print the round. Call it once.
void report_crashes();

/// The text to print then.
void set_round_description(std::string_view text);

/// Prints the cause and a dump of the fibers, and aborts.
[[noreturn]] void fail(std::string_view cause, std::string_view detail = {}) noexcept;

/// Fails unless `claim` holds.
void require(bool holds, std::string_view claim,
             std::source_location where = std::source_location::current()) noexcept;

/// In a handler: fails unless a shortage that this round injects explains the exception.
void excuse_shortage() noexcept;

/// Gives the result of a libc call. For -1 it throws `cancelled` or `std::system_error`, as twill's calls do.
long checked(long result, const char* call);

}  // namespace soak
