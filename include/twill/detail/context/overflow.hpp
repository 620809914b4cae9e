// The report that a stack overflow prints before the process dies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace twill::detail {

/// Builds a message in a signal handler. What does not fit is dropped.
class message_buffer {
 public:
  message_buffer& append(std::string_view text) noexcept;
  message_buffer& append(std::uint64_t number) noexcept;
  message_buffer& operator<<(std::string_view text) noexcept { return append(text); }
  message_buffer& operator<<(std::uint64_t number) noexcept { return append(number); }

  std::string_view text() const noexcept { return {text_, length_}; }

 private:
  char text_[512];
  std::size_t length_ = 0;
};

/// Runs in the signal handler of the thread that overflowed. It appends the fiber which that thread is
/// running, as in `fiber 17 "parser"`, and returns the option that sets its stack's size. Null for no fiber.
using overflow_describer = const char* (*)(message_buffer&) noexcept;
void set_overflow_describer(overflow_describer describe) noexcept;

/// Installs the SIGSEGV handler, the first time it is called.
void install_overflow_handler() noexcept;

}  // namespace twill::detail
