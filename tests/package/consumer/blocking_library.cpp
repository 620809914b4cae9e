// A shared library that knows nothing of twill. It is built with _FORTIFY_SOURCE and _FILE_OFFSET_BITS=64,
// and its sizes are not constants, so it calls the `_chk` and `64` spellings.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>

namespace {

int ends[2];

}  // namespace

bool open_link() { return socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && fcntl(ends[0], F_SETFL, 0) == 0; }

bool send_line() { return write(ends[1], "\n", 1) == 1; }

// `one` is 1.
bool receive_line(int way, unsigned one) {
  char bytes[8];
  pollfd requests[2] = {{ends[0], POLLIN, 0}, {}};
  if (way == 0) return read(ends[0], bytes, one) == 1;
  if (way == 1) return recv(ends[0], bytes, one, 0) == 1;
  if (way == 2) return recvfrom(ends[0], bytes, one, 0, nullptr, nullptr) == 1;
  if (way == 3) return poll(requests, one, -1) == 1 && read(ends[0], bytes, 1) == 1;
  FILE* const stream = fdopen(dup(ends[0]), "r");
  const bool got = way == 4 ? fgets(bytes, static_cast<int>(one) + 1, stream) != nullptr
                            : fread(bytes, 1, one, stream) == 1;
  return fclose(stream) == 0 && got;
}
