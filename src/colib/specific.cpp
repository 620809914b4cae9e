// Values and objects of which each routine has its own.
#include <co_routine_specific.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstring>
#include <new>

#include "base/system.hpp"
#include "colib/routine.hpp"
#include "colib/thread_owned.hpp"

using namespace twill::detail::colib;

int co_setspecific(pthread_key_t key, const void* value) {
  routine* const self = running_routine();
  if (self == nullptr) return pthread_setspecific(key, value);
  if (key >= PTHREAD_KEYS_MAX) return EINVAL;
  try {
    slot_at(self->data().specifics, key) = const_cast<void*>(value);
    return 0;
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  }
}

void* co_getspecific(pthread_key_t key) {
  const routine* const self = running_routine();
  if (self == nullptr) return pthread_getspecific(key);
  const routine_data* const data = self->data_if_any.get();
  return data != nullptr && key < data->specifics.size() ? data->specifics[key] : nullptr;
}

namespace twill::detail {
namespace {

// The number publishes nothing else, so relaxed is enough. The loser of a race wastes one.
unsigned number_of(std::atomic_ref<unsigned> variable) noexcept {
  static constinit atomic<unsigned> last{0};
  unsigned number = variable.load(relaxed);
  if (number != 0) return number;
  const unsigned drawn = last.fetch_add(1, relaxed) + 1;
  return variable.compare_exchange_strong(number, drawn, relaxed) ? drawn : number;
}

}  // namespace

void* co_specific_object(unsigned* number, size_t size, size_t alignment) {
  routine* const self = running_routine();
  routine_data& data = self != nullptr ? self->data() : thread_owned<routine_data>::get();
  c_pointer<void>& object = slot_at(data.objects, number_of(std::atomic_ref{*number}) - 1);
  if (object == nullptr) {
    const std::size_t step = std::max(alignment, alignof(std::max_align_t));
    object.reset(std::aligned_alloc(step, round_up(size, step)));
    if (object == nullptr) throw std::bad_alloc();
    std::memset(object.get(), 0, size);
  }
  return object.get();
}

}  // namespace twill::detail
