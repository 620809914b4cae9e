#include <twill/fiber_local.hpp>

#include <twill/cancellation.hpp>

#include "scheduler/fibers.hpp"

namespace twill::detail {

// A fiber uses few locals, so it searches them. A table by key would grow with every local ever made.
void* local_key::value(maker make, deleter destroy) {
  std::uint64_t key = number_.load(relaxed);
  if (key == 0) [[unlikely]] {
    const std::uint64_t fresh = draw_ids(1);
    if (number_.compare_exchange_strong(key, fresh, relaxed)) key = fresh;
  }
  std::vector<local_value>& locals = extras_of(record_of(current_waiter())).locals;
  for (const local_value& local : locals) {
    if (local.key == key) return local.value;
  }
  std::unique_ptr<void, deleter> made(make(), destroy);
  locals.push_back({key, made.get(), destroy});
  return made.release();
}

void destroy_locals(fiber_record& self) noexcept {
  fiber_extras* const extras = self.extras.load(relaxed);
  if (extras == nullptr) return;
  const shield from_cancellation;
  // A destructor may use other locals, and so make them.
  while (!extras->locals.empty()) {
    const local_value last = extras->locals.back();
    extras->locals.pop_back();
    last.destroy(last.value);
  }
}

}  // namespace twill::detail
