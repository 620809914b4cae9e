#include "tls/connection.hpp"

#include <openssl/ssl.h>

#include <algorithm>
#include <mutex>

#include <twill/cancellation.hpp>

namespace twill::detail {
namespace {

// An alert is a courtesy, and must not hold the error back for long.
constexpr std::chrono::seconds alert_patience{1};

class turn {
 public:
  explicit turn(semaphore& taken) : taken_(taken) { taken_.acquire(); }
  turn(const turn&) = delete;
  turn& operator=(const turn&) = delete;
  ~turn() { taken_.release(); }

 private:
  semaphore& taken_;
};

std::string_view as_text(const_buffer bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

tls_connection::tls_connection(SSL_CTX* context, std::unique_ptr<tls_transport> transport,
                               const tls_connect_options* options)
    : transport_(std::move(transport)), engine_(context, options) {}

// Repeats `step` until it needs no more input. Once that has taken effect, nothing here waits or throws.
template <class Step>
std::size_t tls_connection::drive(Step step, std::error_code& error) {
  while (!error) {
    std::unique_lock guard(lock_);
    const std::size_t output_before = engine_.output().size();
    const tls_step outcome = step();
    if (outcome.progress == tls_progress::done) return outcome.size;
    const bool replied = engine_.output().size() != output_before;
    owes_reply_ |= replied;
    const bool must_send = owes_reply_;
    const std::uint64_t seen = receipts_;
    error = engine_.failure().code;
    guard.unlock();

    if (error && replied) send_alert();
    if (!error && must_send) send(error);
    if (!error) receive(seen, error);
  }
  return 0;
}

void tls_connection::send(std::error_code& error) {
  const turn mine(turn_to_send_);
  for (;;) {
    while (sent_ < sending_.size()) {
      sent_ += transport_->write(const_buffer(sending_).from(sent_), error);
      if (error) return;
    }
    sending_.clear();
    sent_ = 0;
    const std::lock_guard guard(lock_);
    if (engine_.output().empty()) {
      owes_reply_ = false;
      return;
    }
    sending_.swap(engine_.output());
  }
}

void tls_connection::send_alert() try {
  std::error_code ignored;
  with_timeout(alert_patience, [&] { send(ignored); });
} catch (const timed_out&) {
}

void tls_connection::receive(std::uint64_t seen, std::error_code& error) {
  std::unique_lock guard(lock_);
  receiver_left_.wait(guard, [&] { return !receiving_ || receipts_ != seen; });  // Rule 3.
  if (receipts_ != seen) return;
  receiving_ = true;
  guard.unlock();
  const auto leave = [&] {
    guard.lock();
    receiving_ = false;
    receiver_left_.notify_all();
  };
  std::size_t size = 0;
  try {
    size = transport_->read(engine_.input_room(), error);
  } catch (...) {
    leave();
    throw;
  }
  leave();
  if (size == 0 && !error) error = tls_errc::truncated;
  if (error) return;
  engine_.filled(size);
  ++receipts_;
}

void tls_connection::handshake(std::error_code& error) {
  if (const char* const name = SSL_get_servername(native_handle(), TLSEXT_NAMETYPE_host_name))
    server_name_ = name;
  drive([&] { return engine_.handshake(); }, error);
  if (!error) send(error);
  if (error) return;
  if (const char* const name = SSL_get_servername(native_handle(), TLSEXT_NAMETYPE_host_name))
    server_name_ = name;
  const unsigned char* chosen = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(native_handle(), &chosen, &size);
  protocol_ = as_text({chosen, size});
}

std::size_t tls_connection::read(mutable_buffer into, std::error_code& error) {
  const auto step = [&] {
    const std::size_t output_before = engine_.output().size();
    const tls_step outcome = engine_.read(into);
    // A reply that comes with data waits for the next read that has none, or for a write.
    owes_reply_ |= engine_.output().size() != output_before;
    return outcome;
  };
  return drive(step, error);
}

std::size_t tls_connection::take(const_buffer bytes, std::error_code& error) {
  if (notified_close_) error = std::error_code(EPIPE, std::system_category());
  if (!error) flush(error);
  if (error || bytes.empty()) return 0;
  if (const std::size_t size = std::min(unconfirmed_.size(), bytes.size()); size != 0) {
    if (!unconfirmed_.starts_with(as_text(bytes).substr(0, size))) {
      throw_logic_error(
          "a TLS write was cut short, so the next must begin with the same bytes. "
          "Use write_all with a count to go on with others.");
    }
    unconfirmed_.erase(0, size);
    return size;
  }
  const const_buffer batch(bytes.data(), std::min(bytes.size(), largest_write));
  const std::size_t size = drive([&] { return engine_.write(batch); }, error);
  has_backlog_ = size != 0;
  return size;
}

std::size_t tls_connection::write(const_buffer bytes, std::error_code& error) {
  const std::string_view taken = as_text(bytes).substr(0, take(bytes, error));
  if (taken.empty()) return 0;
  try {
    flush(error);
  } catch (...) {
    unconfirmed_ = taken;
    throw;
  }
  if (!error) return taken.size();
  unconfirmed_ = taken;
  return 0;
}

void tls_connection::flush(std::error_code& error) {
  if (!has_backlog_) return;
  send(error);
  has_backlog_ = static_cast<bool>(error);
}

void tls_connection::shutdown_write(std::error_code& error) {
  if (!notified_close_) {
    drive([&] { return engine_.notify_close(); }, error);
    if (error) return;
    notified_close_ = has_backlog_ = true;
  }
  flush(error);
}

void tls_connection::close() {
  open_.store(false, std::memory_order_relaxed);
  transport_->close();
}

void tls_connection::fail(const std::error_code& error, std::string_view action) {
  std::string peer = transport_->peer();
  // A server must not print a name that its client chose.
  if (SSL_is_server(native_handle()) == 0 && !server_name_.empty()) {
    peer = peer.empty() ? server_name_ : server_name_ + " at " + peer;
  }
  std::string what = "twill: TLS " + std::string(action) + ' ' + (peer.empty() ? "the peer" : peer);
  const std::lock_guard guard(lock_);
  const tls_failure& failure = engine_.failure();
  if (error == failure.code && !failure.reason.empty()) what += " (" + failure.reason + ')';
  throw std::system_error(error, what);
}

}  // namespace twill::detail
