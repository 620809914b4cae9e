// The hello server as a program with a thread for each connection would have it, with libc's blocking calls.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include <twill/hooks.hpp>
#include <twill/runtime.hpp>

#include "support/harness.hpp"
#include "support/hello.hpp"

namespace {

void answer(int client) {
  std::array<char, bench::hello_buffer_size> buffer;
  bench::request_counter requests;
  for (ssize_t size = 0; (size = read(client, buffer.data(), buffer.size())) > 0;) {
    for (unsigned left = requests.feed({buffer.data(), static_cast<std::size_t>(size)}); left > 0; --left) {
      if (write(client, bench::hello_response.data(), bench::hello_response.size()) < 0) return;
    }
  }
}

int listen_on_loopback() {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);  // Its connections inherit that.
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* const name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  bench::check(bind(listener, name, size) == 0 && listen(listener, SOMAXCONN) == 0 &&
                   getsockname(listener, name, &size) == 0,
               "it listens");
  bench::report("port", ntohs(address.sin_port));
  return listener;
}

// Serves for `size` seconds.
void hello(bench::parameters given) {
  bench::check(twill::hooks_active(), "the hooks are active");
  alarm(static_cast<unsigned>(given.size));
  std::signal(SIGPIPE, SIG_IGN);  // wrk resets its connections when it stops.
  twill::runtime{{.workers = given.workers}}.run([] {
    for (const int listener = listen_on_loopback();;) {
      const int client = accept(listener, nullptr, nullptr);
      bench::check(client >= 0, "accept succeeded");
      twill::go([client] {
        answer(client);
        close(client);
      });
    }
  });
}

const bench::workload hello_workload{"hello", hello};

}  // namespace
