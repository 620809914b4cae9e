#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <deque>
#include <string_view>

#include <twill/tcp.hpp>

namespace example {

struct link_limits {
  std::chrono::milliseconds idle_timeout;
  std::size_t pipeline;  ///< The most input to keep while the client takes no replies.
};

/// One client's connection. Many clients write a whole pipeline before they read any reply, so a server that
/// stopped reading until its replies were taken would deadlock with them. This one reads ahead meanwhile.
///
/// `receive` and `send` throw `timed_out` if the client stalls.
class client_link {
 public:
  client_link(twill::tcp_stream& client, const link_limits& limits) : client_(client), limits_(limits) {}

  /// The next input, which lasts until the next `receive`. Empty at its end.
  std::string_view receive();
  void send(std::string_view bytes);

  /// Whether the input was cut off at the limit on pipelines.
  bool overflowed() const noexcept { return overflowed_; }

 private:
  using piece = std::array<char, 16 << 10>;

  void write_some(std::string_view& bytes, std::chrono::milliseconds patience);
  void read_ahead();

  twill::tcp_stream& client_;
  const link_limits limits_;
  piece received_;
  std::deque<char> backlog_;
  bool overflowed_ = false;
};

}  // namespace example
