// A chat room: every line that a client sends goes to all of them, in one order. Try it with nc.
//
// Each connection has a reader, a writer, and an outbox between the room and the writer. A full outbox holds
// the speakers back, so memory stays bounded. A client that would hold them back for long is evicted.

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <iostream>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include <twill/buffered.hpp>
#include <twill/channel.hpp>
#include <twill/mutex.hpp>
#include <twill/scope.hpp>
#include <twill/serve.hpp>
#include <twill/signal_set.hpp>
#include <twill/tcp.hpp>

#include "support/command_line.hpp"

namespace {

using std::chrono::milliseconds;
using message = std::shared_ptr<const std::string>;
using outbox = twill::channel<message>;
using client_stream = twill::buffered<twill::tcp_stream>;

constexpr std::size_t line_limit = 4096;
constexpr std::size_t outbox_lines = 256;

/// Who is present. A member leaves by closing its outbox.
class room {
 public:
  void enter(const outbox& member) {
    const std::lock_guard guard(lock_);
    closed_ ? member.close() : members_.push_back(member);
  }

  void say(std::string text) {
    const std::lock_guard guard(lock_);
    deliver(std::move(text));
  }

  /// Closes every outbox, after what is already in it.
  void close() {
    const std::lock_guard guard(lock_);
    deliver("* the server is stopping");
    for (const outbox& member : members_) member.close();
    closed_ = true;
  }

 private:
  void deliver(std::string text) {
    const twill::shield whole;  // All hear it, even if the speaker is cancelled half-way.
    const message line = std::make_shared<const std::string>(std::move(text) + '\n');
    std::erase_if(members_, [&](const outbox& member) { return !member.send(line); });
  }

  twill::mutex lock_;
  std::vector<outbox> members_;
  bool closed_ = false;
};

/// Writes what comes, in batches. Throws `timed_out` if the client does not take a batch within `patience`.
void write_lines(client_stream& client, const outbox& pending, milliseconds patience) {
  for (const message& first : pending) {
    client.queue(*first);
    for (std::size_t left = pending.size(); left > 0; --left) client.queue(**pending.try_recv());
    twill::with_timeout(patience, [&] { client.flush(); });
  }
  client.shutdown_write();
}

/// Runs one connection until both directions have ended. A failure of either cancels the other.
void converse(client_stream& client, room& chat, const std::string& name, milliseconds patience) {
  const outbox pending(outbox_lines);
  twill::with_scope([&](twill::scope& reader) {
    reader.spawn([&] {
      chat.enter(pending);
      chat.say("* " + name + " joined");
      while (const auto line = client.read_line()) chat.say(name + ": " + *line);
      pending.close();
    });
    try {
      write_lines(client, pending, patience);
    } catch (...) {
      pending.close();  // Frees a speaker that waits for room in it, who may be this connection's reader.
      throw;
    }
  });
}

void attend(twill::tcp_stream connection, room& chat, const std::string& name, milliseconds patience) {
  client_stream client(std::move(connection), line_limit);
  std::string farewell = "left";
  try {
    converse(client, chat, name, patience);
  } catch (const twill::timed_out&) {
    client.stream().abort();
    farewell = "was evicted for reading too slowly";
  } catch (const std::system_error& error) {
    farewell = "was cut off: " + error.code().message();
  }
  client.close();
  chat.say("* " + name + ' ' + farewell);
}

}  // namespace

int main(int argc, char** argv) try {
  std::string host = "127.0.0.1";
  std::uint16_t port = 7001;
  unsigned patience_ms = 1'000;
  unsigned grace_ms = 5'000;
  example::command_line options("Passes each client's lines on to all, until SIGINT or SIGTERM.");
  options.add("host", "ADDRESS", "where to listen", host);
  options.add("port", "N", "the port; 0 picks a free one", port);
  options.add("patience", "MS", "evict a client that holds a write up for this long", patience_ms);
  options.add("grace", "MS", "how long a stop waits for clients to read the rest and leave", grace_ms);
  options.parse(argc, argv);
  if (patience_ms == 0) throw std::invalid_argument("--patience must be above 0");

  twill::signal_set stop{SIGINT, SIGTERM};
  auto listener = twill::tcp_listener::bind(host, port);
  std::cout << "listening on " << listener.local_endpoint() << '\n' << std::flush;

  room chat;
  std::atomic<std::uint64_t> guests = 0;
  const auto server = twill::spawn([&] {
    twill::serve(listener, [&](twill::tcp_stream client) {
      attend(std::move(client), chat, "guest" + std::to_string(++guests), milliseconds(patience_ms));
    });
  });
  stop.wait();

  listener.close();
  // In a fiber, because a full outbox can hold the closing up, and the grace must run meanwhile.
  const auto closing = twill::spawn([&] { chat.close(); });
  if (!server.wait_for(milliseconds(grace_ms))) server.cancel();
} catch (const std::exception& error) {
  std::cerr << "chat_server: " << error.what() << '\n';
  return 1;
}
