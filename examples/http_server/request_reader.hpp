#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include <twill/buffer.hpp>

// All use of Boost.Beast is behind this header, since Beast is slow to compile.
namespace example {

struct request {
  unsigned refusal = 0;  ///< The status to answer a malformed request with, or 0.
  std::string method{};
  std::string target{};
  bool keep_alive = false;  ///< Never with a body, which is left unread.
};

/// Parses the requests of one connection.
class request_reader {
 public:
  /// A stream's `read`.
  using source = std::function<std::size_t(twill::mutable_buffer, std::error_code&)>;

  request_reader(source read, std::size_t header_limit);
  ~request_reader();

  /// Waits for the first byte of a request. False if the connection ends or fails instead.
  bool await_request();

  /// Reads the header of the request that has begun.
  request read_header();

 private:
  struct state;
  std::unique_ptr<state> state_;
};

/// "Not Found" for 404.
std::string_view reason_phrase(unsigned status);

}  // namespace example
