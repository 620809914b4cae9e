#pragma once

// The protocol of the hello servers: one fixed response for each request, with no parsing beyond
// finding the request's end, so that the runtime's cost is what is measured.

#include <cstddef>
#include <string_view>

namespace bench {

inline constexpr std::string_view hello_response =
    "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, world!";

inline constexpr std::size_t hello_buffer_size = 1024;

/// Counts the blank lines that end requests, however the bytes are split between reads.
class request_counter {
 public:
  unsigned feed(std::string_view bytes) {
    unsigned requests = 0;
    for (const char byte : bytes) {
      matched_ = byte == "\r\n\r\n"[matched_] ? matched_ + 1 : 0;
      if (matched_ == 4) {
        matched_ = 0;
        ++requests;
      }
    }
    return requests;
  }

 private:
  unsigned matched_ = 0;
};

}  // namespace bench
