#include "session.hpp"

#include <algorithm>
#include <string>

#include <twill/cancellation.hpp>
#include <twill/this_fiber.hpp>

#include "../support/connections.hpp"
#include "request_reader.hpp"

namespace example {
namespace {

// A body up to this size shares a system call with its header. Larger ones follow it bit by bit.
constexpr std::size_t small_body = 16 << 10;
constexpr std::size_t chunk_size = 256 << 10;
constexpr std::size_t piece_size = 64 << 10;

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

void send_content(twill::tcp_stream& client, const document& found, const site& served) {
  for (std::uint64_t sent = 0; sent < found.size;) {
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

// What has to be encrypted passes through the process. While the disk is read, only this fiber waits.
template <class Stream>
void send_content(Stream& client, const document& found, const site& served) {
  std::string piece;
  for (std::uint64_t sent = 0; sent < found.size; sent += piece.size()) {
    piece.resize(std::min<std::uint64_t>(found.size - sent, piece_size));
    if (found.content.read_at(piece, sent) != piece.size()) {
      throw std::system_error(twill::io_errc::unexpected_end, "a file shrank while it was being sent");
    }
    twill::with_timeout(served.idle_timeout, [&] { client.write_all(piece); });
  }
}

template <class Stream>
void respond(Stream& client, const request& asked, const site& served) {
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
  if (!header_only && body.size() < found.size) send_content(client, found, served);
}

// False if the client leaves or stays idle, or the server stops.
bool await_request(request_reader& reader, const site& served) try {
  return twill::with_timeout(served.idle_timeout, [&] { return reader.await_request(); });
} catch (const twill::timed_out&) {
  return false;
} catch (const twill::cancelled&) {
  return false;
}

template <class Stream>
void answer_requests(Stream& client, const site& served) {
  request_reader reader(
      [&](twill::mutable_buffer into, std::error_code& error) { return client.read(into, error); },
      served.header_limit);
  while (await_request(reader, served)) {
    const twill::shield until_answered;
    request asked = twill::with_timeout(served.idle_timeout, [&] { return reader.read_header(); });
    if (twill::this_fiber::cancel_requested()) asked.keep_alive = false;
    respond(client, asked, served);
    if (!asked.keep_alive || twill::this_fiber::cancel_requested()) return linger(client);
  }
}

}  // namespace

void run_session(twill::tcp_stream& client, const site& served) try {
  answer_requests(client, served);
} catch (const std::system_error& error) {
  if (!is_the_clients_doing(error.code())) throw;
}

#if HTTP_SERVER_HAS_TLS
void run_secure_session(twill::tcp_stream& client, const twill::tls_context& context,
                        const site& served) try {
  twill::tls_stream secure =
      twill::with_timeout(served.idle_timeout, [&] { return twill::tls_stream::accept(context, client); });
  answer_requests(secure, served);
  const twill::shield until_notified;
  twill::with_timeout(std::chrono::seconds(1), [&] { secure.shutdown_write(); });
} catch (const std::system_error& error) {
  const bool broke_tls = error.code() == twill::tls_errc::truncated ||
                         error.code() == twill::tls_errc::protocol ||
                         error.code() == twill::tls_errc::peer_alert;
  if (!broke_tls && !is_the_clients_doing(error.code())) throw;
}
#endif

}  // namespace example
