#include <boost/context/fiber.hpp>

#include "support/harness.hpp"

namespace {

void context_switch(bench::parameters given) {
  bench::time_warm(given.size, [](std::size_t resumes) {
    std::size_t turns = 0;
    boost::context::fiber counter{[&](boost::context::fiber&& caller) {
      while (++turns < resumes) caller = std::move(caller).resume();
      return std::move(caller);
    }};
    while (counter) counter = std::move(counter).resume();
    bench::check(turns == resumes, "each resume ran one turn");
    return 2 * resumes;
  });
}

const bench::workload switch_workload{"switch", context_switch};

}  // namespace
