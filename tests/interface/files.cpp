#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "program.hpp"

static_assert(std::movable<twill::file> && std::movable<twill::signal_set>);

namespace {

twill::task<> use_file() {
  const std::filesystem::path path = scratch("file");
  std::error_code error;
  twill::file file;
  file = twill::file::open(path, O_RDWR | O_CREAT);
  file.write_at("a", 0);
  check(file.write_at("b", 1, error) == 1);
  check(co_await file.async_write_at("c", 2) == 1);
  file.sync();
  file.sync(error);
  file.sync_data();
  file.sync_data(error);
  co_await file.async_sync();
  co_await file.async_sync_data(error);
  check(file.size() == 3 && file.size(error) == 3 && !error);

  std::array<char, 3> bytes{};
  check(twill::file::open(path, O_RDONLY, 0, error).read_at(bytes, 0) == 3);
  check(twill::file::adopt(dup(file.native_handle())).read_at(bytes, 1, error) == 2);
  const twill::file again = co_await twill::file::async_open(path, O_RDONLY);
  check(co_await again.async_read_at(bytes, 2) == 1);
  file.close();
  check(!file.is_open() && bytes[0] == 'c');
}

twill::task<> use_readiness() {
  auto [near, far] = twill::unix_stream::pair();
  far.write_all("x");
  const int fd = near.native_handle();
  std::error_code error;
  twill::wait_readable(fd);
  twill::wait_readable(fd, error);
  twill::wait_writable(fd);
  twill::wait_writable(fd, error);
  co_await twill::async_wait_readable(fd);
  co_await twill::async_wait_writable(fd, error);
  check(!error);
}

twill::task<> use_signal_set() {
  twill::signal_set signals{SIGUSR1};
  raise(SIGUSR1);
  check(signals.wait() == SIGUSR1);
  raise(SIGUSR1);
  check(co_await signals.async_wait() == SIGUSR1);
}

}  // namespace

void use_files() {
  twill::await(use_file());
  twill::await(use_readiness());
  twill::await(use_signal_set());
}
