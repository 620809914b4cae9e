// Sends a line to one server, and to a second if the first is slow or fails. Prints the first answer, and
// cancels the other request. Two echo servers will do to try it.

#include <array>
#include <chrono>
#include <cstdint>
#include <exception>
#include <iostream>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

#include <twill/buffered.hpp>
#include <twill/channel.hpp>
#include <twill/scope.hpp>
#include <twill/select.hpp>
#include <twill/tcp.hpp>

#include "support/command_line.hpp"

namespace {

using std::chrono::milliseconds;

struct outcome {
  std::string answer{};
  std::exception_ptr failure{};
};

/// Calls `ask` for each replica in turn, moving on after `delay` or a failure while the earlier calls carry
/// on. Returns the first answer, or throws the last failure. No call outlives it.
template <class Replica, class Ask>
std::string hedge(std::span<const Replica> replicas, milliseconds delay, const Ask& ask) {
  const twill::channel<outcome> outcomes(replicas.size());  // With room for all, no loser waits to report.
  const auto attempt = [&](const Replica& replica) {
    try {
      outcomes.send({.answer = ask(replica)});
    } catch (const std::exception&) {  // Not `cancelled`, which ends a loser quietly.
      outcomes.send({.failure = std::current_exception()});
    }
  };
  return twill::with_scope([&](twill::scope& attempts) {
    for (std::size_t started = 0, failed = 0;;) {
      if (started < replicas.size()) attempts.spawn(attempt, replicas[started++]);
      std::optional<outcome> next;
      twill::select(twill::on_recv(outcomes, [&](std::optional<outcome> got) { next = std::move(got); }),
                    twill::on_timeout(delay, [] {}).when(started < replicas.size()));
      if (!next) continue;
      if (!next->failure) {
        attempts.cancel();
        return std::move(next->answer);
      }
      if (++failed == replicas.size()) std::rethrow_exception(next->failure);
    }
  });
}

std::string exchange_line(const std::string& host, std::uint16_t port, const std::string& request) {
  twill::buffered server(twill::tcp_stream::connect(host, port));
  server.write_all(request, "\n");
  std::optional<std::string> answer = server.read_line();
  if (!answer) throw std::runtime_error("port " + std::to_string(port) + " closed without an answer");
  return std::move(*answer);
}

}  // namespace

int main(int argc, char** argv) try {
  std::string host = "127.0.0.1";
  std::array<std::uint16_t, 2> ports{};
  std::string request = "hello";
  unsigned delay_ms = 50;
  unsigned timeout_ms = 5'000;
  example::command_line options(
      "Sends a line to one or two servers, and prints the first line that comes back.");
  options.add("host", "HOST", "where the servers are", host);
  options.add("first", "N", "the port to try first, which must be given", ports[0]);
  options.add("second", "N", "the port to try next, which must be given", ports[1]);
  options.add("request", "TEXT", "the line to send", request);
  options.add("delay", "MS", "how long the first server has to itself", delay_ms);
  options.add("timeout", "MS", "when to give up on both", timeout_ms);
  options.parse(argc, argv);
  if (ports[0] == 0 || ports[1] == 0)
    throw std::invalid_argument("--first and --second must each name a port");

  const std::string answer = twill::with_timeout(milliseconds(timeout_ms), [&] {
    return hedge<std::uint16_t>(ports, milliseconds(delay_ms),
                                [&](std::uint16_t port) { return exchange_line(host, port, request); });
  });
  std::cout << answer << '\n';
} catch (const std::exception& error) {
  std::cerr << "hedged_request: " << error.what() << '\n';
  return 1;
}
