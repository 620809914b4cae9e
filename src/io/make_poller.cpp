#include "io/epoll_poller.hpp"

namespace twill::detail {

std::unique_ptr<poller> make_poller(io_backend) { return std::make_unique<epoll_poller>(); }

}  // namespace twill::detail
