// Traces three stages that pass work along channels. Open the file at ui.perfetto.dev.
#include <chrono>
#include <exception>
#include <iostream>

#include <twill/channel.hpp>
#include <twill/runtime.hpp>
#include <twill/this_fiber.hpp>
#include <twill/trace.hpp>

namespace {

using namespace std::chrono_literals;

void compute_for(twill::clock::duration time) {
  for (const auto end = twill::clock::now() + time; twill::clock::now() < end;) {
  }
}

void run_stages() {
  const twill::channel<int> requests(2);
  const twill::channel<int> replies;
  auto read = twill::spawn({.name = "read"}, [&] {
    for (int request = 0; request < 8; ++request) {
      twill::this_fiber::sleep_for(300us);
      compute_for(100us);
      requests.send(request);
    }
    requests.close();
  });
  auto parse = twill::spawn({.name = "parse"}, [&] {
    for (const int request : requests) {
      compute_for(300us);
      replies.send(request);
    }
    replies.close();
  });
  auto write = twill::spawn({.name = "write"}, [&] {
    while (replies.recv()) compute_for(150us);
  });
  write.join();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 || argv[1][0] == '-') {
    std::cerr
        << "Usage: trace_stages FILE\nRuns three stages on two workers, and writes their trace to FILE.\n";
    return 2;
  }
  twill::runtime runtime({.workers = 2});
  twill::trace trace(runtime, argv[1]);
  runtime.run(run_stages);
  std::cout << trace.stop().events << " events are in " << argv[1] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
