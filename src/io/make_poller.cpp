#include "scheduler/poller.hpp"

namespace twill::detail {
namespace {

/// Has no descriptors, so no worker ever polls it.
class unused_poller final : public poller {
  io_backend backend() const noexcept override { return io_backend::epoll; }
  void poll_now() noexcept override {}
  void poll(clock::time_point) noexcept override {}
  void interrupt() noexcept override {}
};

}  // namespace

std::unique_ptr<poller> make_poller(io_backend) { return std::make_unique<unused_poller>(); }

}  // namespace twill::detail
