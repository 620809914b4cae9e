#pragma once

namespace twill {

/// How a runtime waits for I/O.
enum class io_backend { automatic, epoll };

}  // namespace twill
