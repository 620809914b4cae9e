// Clients come and go at a server on loopback that echoes lines, and either side resets connections. An
// exchange gives the line back, unless a fault explains why not.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <twill/buffered.hpp>
#include <twill/serve.hpp>
#include <twill/tcp.hpp>

#include "failure.hpp"
#include "injector.hpp"
#include "pattern.hpp"
#include "role.hpp"

namespace soak {
namespace {

constexpr unsigned clients = 3;
constexpr unsigned exchanges_each = 12;

// The line that asks the server for a reset. The pattern has no such character.
constexpr std::string_view reset_request = "!";

struct site {
  twill::tcp_listener listener = twill::tcp_listener::bind("127.0.0.1", 0);
  std::atomic<unsigned> clients_left{clients};
};

bool is_broken_connection(const std::error_code& error) {
  return error == std::errc::connection_reset || error == std::errc::broken_pipe ||
         error == std::errc::not_connected || error == twill::io_errc::unexpected_end;
}

// A handler that fails or is cancelled takes its connection with it.
bool handlers_may_die() {
  return is_planned(fault::allocation) || is_planned(fault::mapping) || is_planned(fault::cancellation);
}

void echo(twill::tcp_stream stream) {
  twill::buffered peer{std::move(stream)};
  while (const auto line = peer.read_line()) {
    if (*line == reset_request) return peer.stream().abort();
    peer.write_all(*line, "\n");
  }
}

twill::task<> async_echo(twill::tcp_stream stream) {
  twill::buffered peer{std::move(stream)};
  while (auto line = co_await peer.async_read_line()) {
    if (*line == reset_request) co_return peer.stream().abort();
    co_await peer.stream().async_write_all(line->append("\n"));
  }
}

void on_handler_error(std::exception_ptr failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::system_error& error) {
    if (!is_broken_connection(error.code())) excuse_shortage();
  } catch (...) {
    excuse_shortage();
  }
}

class server final : public role {
 public:
  explicit server(std::shared_ptr<site> shared)
      : role("server", venue::fiber_or_task), site_(std::move(shared)) {}

  bool finished() const override { return !site_->listener.is_open(); }

  void step(dice& choices) override {
    const std::size_t limit = choices.pick({0U, 1U, 2U});
    if (choices.one_in(3)) {
      twill::serve(site_->listener, async_echo, {limit, on_handler_error, any_task_options(choices)});
    } else {
      twill::serve(site_->listener, echo, {limit, on_handler_error, any_fiber_options(choices)});
    }
  }

 private:
  std::shared_ptr<site> site_;
};

/// A connection by libc's blocking calls, with the members of `tcp_stream` that a client uses.
class hooked_stream {
 public:
  hooked_stream() : fd_(static_cast<int>(checked(socket(AF_INET, SOCK_STREAM, 0), "socket"))) {}
  hooked_stream(const hooked_stream&) = delete;
  hooked_stream& operator=(const hooked_stream&) = delete;
  ~hooked_stream() { close(fd_); }

  void connect_to(std::uint16_t port) const {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    checked(connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
  }

  void write_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      bytes.remove_prefix(
          static_cast<std::size_t>(checked(send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL), "send")));
    }
  }

  void read_exact(twill::mutable_buffer into) const {
    while (!into.empty()) {
      const long size = checked(recv(fd_, into.data(), into.size(), MSG_WAITALL), "recv");
      if (size == 0) throw std::system_error(twill::io_errc::unexpected_end);
      into = into.from(static_cast<std::size_t>(size));
    }
  }

  /// The reset goes out when it is destroyed.
  void abort() const {
    const ::linger at_once{1, 0};
    checked(setsockopt(fd_, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once), "setsockopt");
  }

 private:
  int fd_;
};

class client final : public repeated_role {
 public:
  client(std::shared_ptr<site> shared, bool hooked)
      : repeated_role(hooked ? "hooked client" : "client", exchanges_each,
                      hooked ? venue::fiber_or_task : venue::anywhere),
        site_(std::move(shared)),
        hooked_(hooked) {}

  void step(dice& choices) override {
    bool reset_asked = false;
    try {
      if (hooked_) {
        hooked_stream stream;
        stream.connect_to(site_->listener.local_endpoint().port());
        exchange(stream, choices, reset_asked);
      } else {
        const twill::endpoint address = site_->listener.local_endpoint();
        auto stream = choices.one_in(2) ? twill::tcp_stream::connect(address)
                                        : twill::await(twill::tcp_stream::async_connect(address));
        exchange(stream, choices, reset_asked);
      }
    } catch (const std::system_error& error) {
      if (!is_broken_connection(error.code()) || !(reset_asked || handlers_may_die())) throw;
      if (!reset_asked) return;
      count_strike(fault::reset);
    }
    if (--left_ == 0 && --site_->clients_left == 0) site_->listener.close();
  }

 private:
  template <class Stream>
  static void exchange(Stream& stream, dice& choices, bool& reset_asked) {
    const bool resets = is_planned(fault::reset) && choices.one_in(2);
    reset_asked = resets && choices.one_in(2);
    const std::string_view line =
        reset_asked ? reset_request : pattern_at(choices.next(), any_piece_size(choices));
    stream.write_all(line);
    stream.write_all(std::string_view("\n"));
    if (resets && !reset_asked) {
      count_strike(fault::reset);
      return stream.abort();
    }
    std::array<char, largest_piece + 1> reply;
    stream.read_exact({reply.data(), line.size() + 1});
    require(!reset_asked && std::string_view(reply.data(), line.size()) == line && reply[line.size()] == '\n',
            "a line comes back as it was sent");
    // An orderly close keeps its port for a minute, and a long run would use them all up.
    if (!choices.one_in(16)) stream.abort();
  }

  std::shared_ptr<site> site_;
  bool hooked_;
};

}  // namespace

void add_server(cast& roles, dice& choices) {
  const auto shared = std::make_shared<site>();
  roles.push_back(std::make_unique<server>(shared));
  for (unsigned count = 0; count < clients; ++count)
    roles.push_back(std::make_unique<client>(shared, choices.one_in(3)));
}

}  // namespace soak
