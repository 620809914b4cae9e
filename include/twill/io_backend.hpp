#pragma once

namespace twill {

/// How a runtime waits for I/O. docs/io.md compares them.
enum class io_backend {
  /// What the environment variable `TWILL_IO` names. Without it: epoll for sockets, and for files io_uring
  /// where the system allows it. `runtime::io()` calls that `epoll`.
  automatic,
  /// Files go to the offload pool, and no io_uring call is ever made.
  epoll,
  /// For connections and files. The runtime throws `std::system_error` if it is missing or denied.
  io_uring,
};

}  // namespace twill
