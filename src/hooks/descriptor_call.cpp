#include "hooks/descriptor_call.hpp"

#include "hooks/fiber_host.hpp"
#include "io/system_calls.hpp"

namespace twill::detail::hooks {
namespace {

descriptor_notes* notes_if_seen(int fd) noexcept {
  descriptor_notes* const notes = find_notes(fd);
  return notes != nullptr && notes->seen_opening.load(relaxed) ? notes : nullptr;
}

bool has_closed(descriptor_ref file) noexcept { return file.entry != nullptr && !file.is_open(); }

long error_of(wait_end end) noexcept {
  switch (end) {
    case wait_end::closed:
      return -EBADF;
    case wait_end::cancelled:
      return -ECANCELED;
    case wait_end::failed:
      return -ENOMEM;
    default:
      return 0;
  }
}

}  // namespace

descriptor_call::descriptor_call(host& under, call what, int fd, short events) noexcept
    : host_(under),
      what_(what),
      request_{.fd = fd, .events = events, .revents = 0},
      rules_(under.rules(what, fd)),
      notes_(notes_if_seen(fd)),
      edges_(notes_ != nullptr ? find_descriptor(fd) : descriptor_ref{}, static_cast<poll_events>(events),
             tracking::announced) {}

bool descriptor_call::blocks() noexcept {
  if (!std::exchange(settings_read_, true)) read_settings();
  return blocks_;
}

void descriptor_call::read_settings() noexcept {
  const bool input = request_.events == POLLIN;
  atomic<std::uint64_t>* const patient_at = notes_ != nullptr ? &notes_->patient_at[input ? 0 : 1] : nullptr;
  const std::uint64_t stamp = settings_epoch() + edges_.target().generation;
  blocks_ = patient_at != nullptr && patient_at->load(relaxed) == stamp;
  if (blocks_) return;

  const long flags = sys::call(SYS_fcntl, request_.fd, F_GETFL);
  blocks_ = flags >= 0 && !shows_nonblocking(request_.fd, flags);
  if (!blocks_) return;
  timeval timeout{};
  socklen_t size = sizeof timeout;
  if (sys::call(SYS_getsockopt, request_.fd, SOL_SOCKET, input ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout,
                &size) != 0)
    return;
  // Only a receive can tell that the input has not ended, so only it may say that the next need not look.
  if (receives() && input_has_ended()) {
    waited_ = true;
  } else if (timerisset(&timeout) == 0 && patient_at != nullptr && (receives() || !input)) {
    patient_at->store(stamp, relaxed);
  }
  if (timerisset(&timeout) != 0) deadline_ = deadline_after(length_of(timeout));
}

bool descriptor_call::input_has_ended() const noexcept {
  return (poll_now(request_.fd, POLLRDHUP) & POLLRDHUP) != 0;
}

// A call that cannot block never switches, and nor does a write to a pipe that has room: signal handlers make
// those.
long descriptor_call::begin() noexcept {
  if (&host_ == &fibers) {
    const bool input = request_.events == POLLIN;
    if (--this_thread().budget < 0 && (input || kind_of(request_.fd) == file_kind::socket) && blocks()) {
      const descriptor_ref file = find_descriptor(request_.fd);
      fiber_host::take_turns();
      if (has_closed(file)) return -EBADF;
    }
    return input && is_cancelled(host_) && blocks() ? -ECANCELED : 0;
  }
  if (!rules_.wait_first || !may_wait()) return 0;
  const wait_end end = suspend(false);
  spent_ = end == wait_end::timed_out || rules_.wait_once;
  return error_of(end);
}

wait_end descriptor_call::suspend(bool for_edge) noexcept {
  const clock::time_point deadline = rules_.patience ? deadline_after(*rules_.patience) : deadline_;
  if (std::exchange(pauses_, false)) {
    deadline_ = std::min(deadline_, deadline);  // Pauses use up one patience between them.
    const descriptor_ref file = find_descriptor(request_.fd);
    const wait_end end = host_.wait({}, std::min(deadline_, retries_.next()));
    if (has_closed(file)) return wait_end::closed;
    return end == wait_end::timed_out && clock::now() < deadline_ ? wait_end::ready : end;
  }
  if (for_edge) return fiber_host::wait_for_edge(edges_, what_, deadline);
  return host_.wait({&request_, 1}, deadline);
}

bool descriptor_call::wait(long& result) noexcept {
  if (!may_wait()) return false;
  // Once a datagram socket is shut down, a blocking receive gives 0, but one that does not block gives
  // EAGAIN.
  if (std::exchange(waited_, true) && receives() && input_has_ended()) {
    if (!std::exchange(ended_, true)) return true;  // Data may have come just before the end.
    result = 0;
    return false;
  }
  const wait_end end = suspend(&host_ == &fibers && edges_.target().entry != nullptr);
  // Others may have kept the caller from running until long after its data came, so it has one more try.
  spent_ = end == wait_end::timed_out || rules_.wait_once;
  if (const long error = error_of(end); error != 0) result = error;
  return result == -EAGAIN;
}

short poll_now(int fd, short events) noexcept {
  pollfd request{.fd = fd, .events = events, .revents = 0};
  timespec at_once{};
  sys::call_whole(SYS_ppoll, &request, 1, &at_once, nullptr, 0);
  return request.revents;
}

int socket_option(int fd, int option) noexcept {
  int value = 0;
  socklen_t size = sizeof value;
  return sys::call(SYS_getsockopt, fd, SOL_SOCKET, option, &value, &size) == 0 ? value : -1;
}

}  // namespace twill::detail::hooks
