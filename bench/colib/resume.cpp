#include <co_routine.h>

#include <array>

#include "support/harness.hpp"

namespace {

void* count_turns(void* turns) {
  for (;; co_yield_ct()) ++*static_cast<std::size_t*>(turns);
}

// Resumes `Count` coroutines in rotation, `size` times in all. Each resume is two switches.
template <std::size_t Count>
void time_resumes(std::size_t size, const stCoRoutineAttr_t& attributes) {
  bench::time_warm(size, [&](std::size_t resumes) {
    std::size_t turns = 0;
    std::array<stCoRoutine_t*, Count> routines{};
    for (stCoRoutine_t*& each : routines) co_create(&each, &attributes, count_turns, &turns);
    for (std::size_t done = 0; done < resumes; ++done) co_resume(routines[done % Count]);
    for (stCoRoutine_t* each : routines) co_release(each);
    bench::check(turns == resumes, "each resume ran one turn");
    return 2 * resumes;
  });
}

void on_own_stack(bench::parameters given) { time_resumes<1>(given.size, {}); }

// Two take turns, so that each resume copies one's frames out and the other's in.
void on_shared_stack(bench::parameters given) {
  stCoRoutineAttr_t attributes;
  attributes.share_stack = co_alloc_sharestack(1, 128 << 10);
  time_resumes<2>(given.size, attributes);
}

const bench::workload own_workload{"co_resume", on_own_stack};
const bench::workload shared_workload{"co_resume_shared", on_shared_stack};

}  // namespace
