// A client for the hello servers that sends at a fixed rate, whether or not they keep up. A request's latency
// counts from when it was due, so a server cannot hide a stall by holding the client back.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <span>

#include "support/harness.hpp"
#include "support/hello.hpp"

namespace {

using namespace std::chrono_literals;
using bench::clock;

constexpr std::string_view request = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
constexpr clock::duration interval = 100us;
constexpr std::size_t warm_up_requests = 2000;

struct connection {
  int fd = -1;
  std::size_t matched = 0;            // Bytes of the oldest response that have come.
  std::deque<clock::time_point> due;  // Of the unanswered requests.
};

void connect_to(std::uint16_t port, int poller, connection& client) {
  client.fd = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(client.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  epoll_event interest{.events = EPOLLIN, .data = {.ptr = &client}};
  bench::check(connect(client.fd, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
                   epoll_ctl(poller, EPOLL_CTL_ADD, client.fd, &interest) == 0,
               "the client connects");
}

void receive(connection& client, std::vector<clock::duration>& latencies) {
  std::array<char, 4096> buffer;
  const ssize_t size = recv(client.fd, buffer.data(), buffer.size(), 0);
  const auto now = clock::now();
  bench::check(size > 0, "the server keeps its connections open");
  for (const char byte : std::span(buffer).first(static_cast<std::size_t>(size))) {
    bench::check(!client.due.empty() && byte == bench::hello_response[client.matched],
                 "the response is right");
    if (++client.matched < bench::hello_response.size()) continue;
    client.matched = 0;
    latencies.push_back(now - client.due.front());
    client.due.pop_front();
  }
}

// Sends for `size` seconds over `workers` connections to the port in `argument`. It never sleeps, so it needs
// a CPU of its own.
void fixed_rate(bench::parameters given) {
  const int poller = epoll_create1(0);
  std::vector<connection> clients(given.workers);
  for (connection& client : clients) connect_to(static_cast<std::uint16_t>(given.argument), poller, client);

  const std::size_t total = warm_up_requests + given.size * (1s / interval);
  std::vector<clock::duration> latencies;
  latencies.reserve(total);
  std::array<epoll_event, 64> events;
  auto due = clock::now() + 100ms;
  for (std::size_t sent = 0; latencies.size() < total;) {
    if (sent < total && clock::now() >= due) {
      connection& client = clients[sent++ % clients.size()];
      client.due.push_back(due);
      due += interval;
      bench::check(send(client.fd, request.data(), request.size(), MSG_NOSIGNAL) == std::ssize(request),
                   "the server takes requests");
    }
    const int count = std::max(epoll_wait(poller, events.data(), events.size(), 0), 0);
    for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(count))) {
      receive(*static_cast<connection*>(event.data.ptr), latencies);
    }
  }

  const auto measured = std::span(latencies).subspan(warm_up_requests);
  std::ranges::sort(measured);
  const auto report = [&](const char* name, std::size_t per_mille) {
    const std::chrono::duration<double, std::micro> latency = measured[measured.size() * per_mille / 1000];
    bench::report(name, latency.count());
  };
  report("p50", 500);
  report("p99", 990);
  report("p99.9", 999);
}

const bench::workload fixed_rate_workload{"fixed_rate", fixed_rate};

}  // namespace
