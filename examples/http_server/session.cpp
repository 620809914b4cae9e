#include "session.hpp"

#include <algorithm>
#include <array>
#include <string>

#include <twill/cancellation.hpp>
#include <twill/this_fiber.hpp>

#include "request_reader.hpp"

namespace example {
namespace {

using namespace std::chrono_literals;

// A body up to this size shares a system call with its header. Larger ones go without copying.
constexpr std::size_t small_body = 16 << 10;
constexpr std::size_t chunk_size = 256 << 10;

std::string header_for(const document& found, bool keep_alive) {
  std::string header = "HTTP/1.1 " + std::to_string(found.status);
  header.append(" ").append(reason_phrase(found.status));
  header.append("\r\nContent-Type: ").append(found.media_type);
  header.append("\r\nContent-Length: ").append(std::to_string(found.size));
  if (found.status == 301) header.append("\r\nLocation: ").append(found.location);
  if (found.status == 405) header.append("\r\nAllow: GET, HEAD");
  return header.append(keep_alive ? "\r\nConnection: keep-alive\r\n\r\n" : "\r\nConnection: close\r\n\r\n");
}

document look_up(const request& asked, const site& served) {
  if (asked.refusal != 0) return {.status = asked.refusal};
  if (asked.method != "GET" && asked.method != "HEAD") return {.status = 405};
  return served.root.find(asked.target);
}

void respond(twill::tcp_stream& client, const request& asked, const site& served) {
  document found = look_up(asked, served);
  std::string body;
  if (found.status != 200) {
    body.append(reason_phrase(found.status)).append("\n");
    found.media_type = "text/plain";
    found.size = body.size();
  } else if (found.size <= small_body && found.size != 0) {
    body.resize(found.size);
    body.resize(found.content.read_at(body, 0));
    found.size = body.size();
  }
  const bool header_only = asked.method == "HEAD";
  if (header_only) body.clear();
  twill::with_timeout(served.idle_timeout,
                      [&] { client.write_all(header_for(found, asked.keep_alive), body); });

  for (std::uint64_t sent = body.size(); sent < found.size && !header_only;) {
    std::size_t done = 0;
    try {
      twill::with_timeout(served.idle_timeout, [&] {
        client.send_file(found.content, sent, std::min<std::uint64_t>(found.size - sent, chunk_size), done);
      });
    } catch (const twill::timed_out&) {
      if (done == 0) throw;  // A slow client is no stalled one.
    }
    sent += done;
  }
}

// Closing with input unread sends a reset, which could overtake the response.
void linger(twill::tcp_stream& client) {
  client.shutdown_write();
  twill::with_timeout(1s, [&] {
    std::array<char, 1024> discarded;
    while (client.read(discarded) != 0) {
    }
  });
}

bool is_the_clients_doing(const std::error_code& error) {
  return error == std::errc::timed_out || error == std::errc::connection_reset ||
         error == std::errc::broken_pipe || error == std::errc::not_connected;
}

}  // namespace

void run_session(twill::tcp_stream& client, const site& served) try {
  request_reader reader(
      [&](twill::mutable_buffer into, std::error_code& error) { return client.read(into, error); },
      served.header_limit);
  while (twill::with_timeout(served.idle_timeout, [&] { return reader.await_request(); })) {
    const twill::shield until_answered;
    request asked = twill::with_timeout(served.idle_timeout, [&] { return reader.read_header(); });
    if (twill::this_fiber::cancel_requested()) asked.keep_alive = false;
    respond(client, asked, served);
    if (!asked.keep_alive) return linger(client);
  }
} catch (const std::system_error& error) {
  if (!is_the_clients_doing(error.code())) throw;
}

}  // namespace example
