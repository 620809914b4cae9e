// Bytes cross sockets and pipes with small buffers, by twill's calls and by hooked ones. Each arrives once.
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include <twill/tcp.hpp>
#include <twill/unix_socket.hpp>

#include "failure.hpp"
#include "pattern.hpp"
#include "role.hpp"

namespace soak {
namespace {

constexpr std::size_t stream_length = 300'000;

using piece_buffer = std::array<char, largest_piece>;

/// The sending side's progress.
class source : public role {
 public:
  using role::role;
  bool finished() const final { return ended_; }

 protected:
  std::string_view next_piece(dice& choices) const {
    return pattern_at(position_, std::min(any_piece_size(choices), stream_length - position_));
  }

  std::size_t position_ = 0;
  bool ended_ = false;
};

/// The receiving side's.
class drain : public role {
 public:
  using role::role;
  bool finished() const final { return ended_; }

 protected:
  void note_bytes(const piece_buffer& buffer, std::size_t size) {
    require(pattern_at(position_, size) == std::string_view(buffer.data(), size),
            "bytes arrive as they were sent");
    position_ += size;
  }

  void note_read(const piece_buffer& buffer, std::size_t size) {
    note_bytes(buffer, size);
    ended_ = size == 0;
    require(!ended_ || position_ == stream_length, "a stream ends after its last byte");
  }

  std::size_t position_ = 0;

 private:
  bool ended_ = false;
};

using shared_stream = std::shared_ptr<twill::detail::stream_base>;

class stream_writer final : public source {
 public:
  explicit stream_writer(shared_stream stream) : source("stream writer"), stream_(std::move(stream)) {}

  void step(dice& choices) override {
    if (position_ == stream_length) {
      stream_->shutdown_write();
      ended_ = true;
      return;
    }
    piece_buffer buffer;  // Perhaps on a shared stack.
    const twill::const_buffer piece(buffer.data(), next_piece(choices).copy(buffer.data(), buffer.size()));
    std::size_t done = 0;
    try {
      choices.one_in(2) ? stream_->write_all(piece, done) : void(done = stream_->write(piece));
    } catch (...) {
      position_ += done;
      throw;
    }
    position_ += done;
  }

  twill::task<> async_step(dice& choices) override {
    if (position_ == stream_length) co_return step(choices);
    position_ += co_await stream_->async_write(next_piece(choices));
  }

 private:
  shared_stream stream_;
};

class stream_reader final : public drain {
 public:
  explicit stream_reader(shared_stream stream) : drain("stream reader"), stream_(std::move(stream)) {}

  void step(dice& choices) override {
    piece_buffer buffer;
    const twill::mutable_buffer room(buffer.data(), any_piece_size(choices));
    if (room.size() > stream_length - position_ || choices.one_in(2))
      return note_read(buffer, stream_->read(room));
    std::size_t done = 0;
    try {
      stream_->read_exact(room, done);
    } catch (...) {
      note_bytes(buffer, done);
      throw;
    }
    note_bytes(buffer, done);
  }

  twill::task<> async_step(dice& choices) override {
    piece_buffer buffer;
    const twill::mutable_buffer room(buffer.data(), any_piece_size(choices));
    note_read(buffer, co_await stream_->async_read(room));
  }

 private:
  shared_stream stream_;
};

class hooked_writer final : public source {
 public:
  explicit hooked_writer(int fd) : source("hooked writer", venue::fiber_or_task), fd_(fd) {}

  void step(dice& choices) override {
    if (position_ == stream_length) {
      ended_ = checked(close(fd_), "close") == 0;
      return;
    }
    piece_buffer buffer;
    const std::size_t size = next_piece(choices).copy(buffer.data(), buffer.size());
    position_ += static_cast<std::size_t>(checked(write(fd_, buffer.data(), size), "write"));
  }

 private:
  int fd_;
};

class hooked_reader final : public drain {
 public:
  explicit hooked_reader(int fd) : drain("hooked reader", venue::fiber_or_task), fd_(fd) {}
  ~hooked_reader() override { close(fd_); }

  void step(dice& choices) override {
    pollfd request{fd_, POLLIN, 0};
    if (choices.one_in(3) && checked(poll(&request, 1, choices.pick({-1, 0, 1})), "poll") == 0) return;
    piece_buffer buffer;
    note_read(buffer,
              static_cast<std::size_t>(checked(read(fd_, buffer.data(), any_piece_size(choices)), "read")));
  }

 private:
  int fd_;
};

// Each end has a reader and a writer at once.
template <class Stream>
void add_both_ways(cast& roles, std::pair<Stream, Stream> ends) {
  for (Stream* const end : {&ends.first, &ends.second}) {
    end->set_send_buffer_size(4096);
    const shared_stream stream = std::make_shared<Stream>(std::move(*end));
    roles.push_back(std::make_unique<stream_writer>(stream));
    roles.push_back(std::make_unique<stream_reader>(stream));
  }
}

std::pair<twill::tcp_stream, twill::tcp_stream> tcp_pair() {
  auto listener = twill::tcp_listener::bind("127.0.0.1", 0);
  // With segments larger than the send buffer, each would wait for a delayed acknowledgement.
  listener.set_option(IPPROTO_TCP, TCP_MAXSEG, 1000);
  auto client = twill::tcp_stream::connect(listener.local_endpoint());
  return {std::move(client), listener.accept()};
}

void add_hooked(cast& roles, dice& choices) {
  int ends[2];
  if (choices.one_in(2)) {
    checked(pipe(ends), "pipe");
    checked(fcntl(ends[1], F_SETPIPE_SZ, 4096), "fcntl");
  } else {
    const int size = 4096;
    checked(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
    checked(setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &size, sizeof size), "setsockopt");
  }
  roles.push_back(std::make_unique<hooked_reader>(ends[0]));
  roles.push_back(std::make_unique<hooked_writer>(ends[1]));
}

}  // namespace

void add_streams(cast& roles, dice& choices) {
  choices.one_in(2) ? add_both_ways(roles, tcp_pair()) : add_both_ways(roles, twill::unix_stream::pair());
  add_hooked(roles, choices);
}

}  // namespace soak
