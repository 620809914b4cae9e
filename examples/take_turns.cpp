// Two coroutines take turns on one thread, with no runtime.
#include <charconv>
#include <iostream>
#include <string_view>

#include <twill/coroutine.hpp>

namespace {

twill::coroutine player(std::string_view call, unsigned rounds) {
  return twill::coroutine([=](twill::yielder& yield) {
    for (unsigned played = 0; played < rounds; ++played) {
      std::cout << call << ' ' << played + 1 << '\n';
      yield();
    }
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view argument = argc > 1 ? argv[1] : "3";
  if (argument == "--help" || argc > 2) {
    std::cout << "Usage: take_turns [ROUNDS]\nTwo coroutines print in turn, for 3 rounds by default.\n";
    return argc > 2 ? 2 : 0;
  }
  unsigned rounds = 0;
  const auto [end, error] = std::from_chars(argument.begin(), argument.end(), rounds);
  if (error != std::errc{} || end != argument.end()) {
    std::cerr << "take_turns: ROUNDS must be a whole number below 2^32, not \"" << argument << "\"\n";
    return 2;
  }

  twill::coroutine ping = player("ping", rounds);
  twill::coroutine pong = player("pong", rounds);
  while (ping.resume()) pong.resume();
}
