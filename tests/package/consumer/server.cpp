// A server that answers one question, from a client of its own, and stops.

// Nothing is included yet, so only twill's flags can have redirected errno.
#ifndef __errno_location
#error "<twill/errno.hpp> was not included ahead of this file"
#endif

#include <array>
#include <cstdio>
#include <twill/fiber.hpp>
#include <twill/serve.hpp>
#include <twill/tcp.hpp>
#include <twill/version.hpp>

int main() {
  auto listener = twill::tcp_listener::bind("127.0.0.1", 0);
  auto server =
      twill::spawn([&] { twill::serve(listener, [](twill::tcp_stream& peer) { peer.write_all("42"); }); });
  std::array<char, 2> answer{};
  twill::tcp_stream::connect(listener.local_endpoint()).read_exact(answer);
  listener.close();
  server.join();
  std::printf("twill %s says %.2s\n", TWILL_VERSION_STRING, answer.data());
}
