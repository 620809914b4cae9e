#include "inspect/proc.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include <cstdlib>

#include <twill/detail/base/error.hpp>

#include "base/system.hpp"

namespace twill::detail {
namespace {

class read_only_file {
 public:
  explicit read_only_file(const char* path) noexcept
      : fd_(syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC)) {}
  read_only_file(const read_only_file&) = delete;
  read_only_file& operator=(const read_only_file&) = delete;
  ~read_only_file() {
    if (fd_ >= 0) syscall(SYS_close, fd_);
  }

  std::size_t read_at(void* into, std::size_t size, std::uintptr_t offset) const noexcept {
    const long count = syscall(SYS_pread64, fd_, into, size, offset);
    return count > 0 ? static_cast<std::size_t>(count) : 0;
  }

 private:
  errno_keeper keeper_;
  long fd_;
};

std::string read_thread_file(pid_t thread, const char* name) {
  return read_proc_file("/proc/self/task/" + std::to_string(thread) + "/" + name);
}

}  // namespace

std::string read_proc_file(const std::string& path) {
  const read_only_file file(path.c_str());
  std::string text;
  std::array<char, 2048> part{};
  while (const std::size_t size = file.read_at(part.data(), part.size(), text.size())) {
    text.append(part.data(), size);
    if (size < part.size()) break;
  }
  return text;
}

std::size_t read_memory(std::uintptr_t address, std::span<std::byte> into) noexcept {
  return read_only_file("/proc/self/mem").read_at(into.data(), into.size(), address);
}

void write_fully(int fd, std::string_view text) noexcept {
  const errno_keeper keeper;
  while (!text.empty()) {
    const long count = syscall(SYS_write, fd, text.data(), text.size());
    if (count > 0) {
      text.remove_prefix(static_cast<std::size_t>(count));
    } else if (count < 0 && errno == EAGAIN) {
      pollfd room{.fd = fd, .events = POLLOUT, .revents = 0};
      syscall(SYS_ppoll, &room, 1, nullptr, nullptr, 0);
    } else if (count == 0 || errno != EINTR) {
      return;
    }
  }
}

void check_writable(int fd, std::string_view user) {
  const errno_keeper keeper;
  const long flags = syscall(SYS_fcntl, fd, F_GETFL);
  if (flags >= 0 && (flags & O_ACCMODE) != O_RDONLY) return;
  throw_invalid_argument(std::string(user) + " was given descriptor " + std::to_string(fd) +
                         ", which is not open for writing");
}

// The file holds "running", or the call's number, its arguments unless that is -1, and the two registers.
thread_activity activity_of(pid_t thread) {
  const std::string text = read_thread_file(thread, "syscall");
  if (text.empty()) return {};
  if (text.starts_with("running")) return {.is = thread_activity::state::running};
  char* rest = nullptr;
  thread_activity activity{.is = thread_activity::state::blocked,
                           .system_call = std::strtol(text.c_str(), &rest, 10)};
  const auto next = [&] { return std::strtoul(rest, &rest, 16); };
  if (activity.system_call >= 0) {
    for (std::uintptr_t& argument : activity.arguments) argument = next();
  }
  activity.sp = next();
  activity.pc = next();
  return activity;
}

bool blocks_signal(pid_t thread, int signal) {
  constexpr std::string_view field = "\nSigBlk:";
  const std::string text = read_thread_file(thread, "status");
  const std::size_t at = text.find(field);
  return at == text.npos || (std::strtoull(&text[at + field.size()], nullptr, 16) >> (signal - 1) & 1U) != 0;
}

}  // namespace twill::detail
