#include "client_link.hpp"

#include <algorithm>
#include <new>
#include <system_error>

#include <twill/cancellation.hpp>
#include <twill/fiber.hpp>
#include <twill/this_fiber.hpp>

namespace example {
namespace {

// Most writes are over by then, and need no second fiber.
constexpr std::chrono::milliseconds time_to_write_alone{10};

// A client at the limit that takes a reply within this time is only slow. One that does not is waiting for
// us.
constexpr std::chrono::seconds patience_at_the_limit{1};

}  // namespace

std::string_view client_link::receive() {
  if (backlog_.empty() && !overflowed_) {
    return {received_.data(),
            twill::with_timeout(limits_.idle_timeout, [&] { return client_.read(received_); })};
  }
  const std::size_t size = std::min(backlog_.size(), received_.size());
  const auto end = backlog_.begin() + static_cast<std::ptrdiff_t>(size);
  std::copy(backlog_.begin(), end, received_.begin());
  backlog_.erase(backlog_.begin(), end);
  return {received_.data(), size};
}

void client_link::send(std::string_view bytes) {
  while (!bytes.empty()) {
    try {
      write_some(bytes, time_to_write_alone);
    } catch (const twill::timed_out&) {
      const auto reader = twill::spawn([this] { read_ahead(); });  // Cancelled at the end of the block.
      write_some(bytes, limits_.idle_timeout);
    }
  }
}

void client_link::write_some(std::string_view& bytes, std::chrono::milliseconds patience) {
  bytes.remove_prefix(twill::with_timeout(patience, [&] { return client_.write(bytes); }));
}

// After an overflow it drops what comes, so that the client gets as far as reading its refusal.
void client_link::read_ahead() {
  piece arrived;
  for (;;) {
    if (!overflowed_ && backlog_.size() > limits_.pipeline) {
      twill::this_fiber::sleep_for(patience_at_the_limit);
      overflowed_ = true;
    }
    std::error_code left_to_the_writer;
    const std::size_t size = client_.read(arrived, left_to_the_writer);
    if (size == 0) return;
    try {
      if (!overflowed_) backlog_.insert(backlog_.end(), arrived.data(), arrived.data() + size);
    } catch (const std::bad_alloc&) {
      overflowed_ = true;
    }
  }
}

}  // namespace example
