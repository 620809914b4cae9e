// Each fuzzer includes this once, and defines `try_input`.
#pragma once

#include <cstdio>
#include <cstdlib>

#include <fuzzer/FuzzedDataProvider.h>

namespace fuzz {

/// Aborts unless `claim` holds, and libFuzzer then saves the input.
inline void check(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "fuzz: expected that %s\n", claim);
  std::abort();
}

void try_input(FuzzedDataProvider& input);

}  // namespace fuzz

// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers): libFuzzer's entry point.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  fuzz::try_input(input);
  return 0;
}
