#include <unistd.h>

#include <array>
#include <system_error>

#include "setup.hpp"
#include "support/hello.hpp"

namespace {

void answer(twill::tcp_stream client) {
  std::array<char, bench::hello_buffer_size> buffer;
  bench::request_counter requests;
  std::error_code error;  // wrk resets its connections when it stops.
  while (const std::size_t size = client.read(buffer, error)) {
    for (unsigned left = requests.feed({buffer.data(), size}); left > 0; --left) {
      client.write_all(bench::hello_response, error);
      if (error) return;
    }
  }
}

// Serves for `size` seconds.
void hello(bench::parameters given) {
  alarm(static_cast<unsigned>(given.size));
  bench::run(given.workers, [] {
    auto listener = twill::tcp_listener::bind("127.0.0.1", 0);
    bench::report("port", listener.local_endpoint().port());
    twill::serve(listener, answer);
  });
}

const bench::workload hello_workload{"hello", hello};

}  // namespace
