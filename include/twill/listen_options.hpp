#pragma once

namespace twill {

/// How to listen. A Unix socket uses only `backlog`.
struct listen_options {
  /// How many connections may wait for `accept`, at least 0. Linux caps it by `net.core.somaxconn`.
  int backlog = 65'535;
  /// Lets several listeners that all set it share the port; the kernel spreads connections among them.
  bool reuse_port = false;
  /// Keeps a listener on "::" from taking IPv4 connections too.
  bool v6_only = false;
};

}  // namespace twill
