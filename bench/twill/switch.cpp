#include <twill/coroutine.hpp>

#include "support/harness.hpp"

namespace {

// Resumes a coroutine `size` times. Each resume is two switches.
void context_switch(bench::parameters given) {
  bench::time_warm(given.size, [](std::size_t resumes) {
    std::size_t turns = 0;
    twill::coroutine counter{[&](twill::yielder& yield) {
      while (++turns < resumes) yield();
    }};
    while (counter.resume()) {
    }
    bench::check(turns == resumes, "each resume ran one turn");
    return 2 * resumes;
  });
}

const bench::workload switch_workload{"switch", context_switch};

}  // namespace
