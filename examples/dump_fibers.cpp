// Prints a dump of a make-believe server, and then the report of a fiber that holds its worker up.
#include <atomic>
#include <chrono>
#include <iostream>

#include <twill/channel.hpp>
#include <twill/inspect.hpp>
#include <twill/runtime.hpp>
#include <twill/task.hpp>
#include <twill/this_fiber.hpp>

#include "support/command_line.hpp"

namespace {

using namespace std::chrono_literals;

void handle_requests(const twill::channel<int>& requests) {
  while (const auto request = requests.recv()) std::cout << *request << '\n';
}

twill::task<> back_off() { co_await twill::async_sleep_for(1h); }
twill::task<> reconnect() { co_await back_off(); }

void serve(unsigned sessions) {
  const twill::channel<int> requests;
  for (unsigned i = 0; i < sessions; ++i) twill::go({.name = "session"}, handle_requests, requests);
  const auto uplink = twill::spawn({.name = "uplink"}, reconnect());
  while (uplink.state() != twill::fiber_state::waiting) twill::this_fiber::yield();
  twill::dump(std::cout);
}

unsigned checksum(const std::atomic<bool>& enough) {
  unsigned sum = 0;
  while (!enough.load(std::memory_order_relaxed)) sum = sum * 31 + 1;
  return sum;
}

}  // namespace

int main(int argc, char** argv) try {
  unsigned sessions = 10'000;
  example::command_line options("Prints a dump of many fibers, and the report of one that stalls.");
  options.add("sessions", "N", "how many fibers wait for requests", sessions);
  options.parse(argc, argv);

  twill::runtime({.workers = 1, .spare_threads = 0}).spawn({.name = "server"}, serve, sessions).join();

  // Without a handler the report goes to standard error.
  std::atomic<bool> reported = false;
  twill::runtime watched({.workers = 1, .stall_threshold = 50ms, .on_stall = [&](const auto& report) {
                            std::cout << '\n' << report;
                            reported = true;
                          }});
  watched.spawn({.name = "upload"}, checksum, std::cref(reported)).join();
} catch (const std::exception& error) {
  std::cerr << "dump_fibers: " << error.what() << '\n';
  return 1;
}
