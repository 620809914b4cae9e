#pragma once

#include <resolv.h>

#include <cstdlib>
#include <memory>
#include <vector>

namespace twill::detail::colib {

struct c_deleter {
  void operator()(void* memory) const noexcept { std::free(memory); }
};

/// Owns what malloc gave.
template <class T>
using c_pointer = std::unique_ptr<T, c_deleter>;

/// What a coroutine has a copy of. Few use any of it, so it is made on demand.
struct routine_data {
  std::vector<void*> specifics;              ///< By pthread key.
  std::vector<c_pointer<void>> objects;      ///< By the number of a CO_ROUTINE_SPECIFIC variable.
  std::vector<c_pointer<char>> environment;  ///< By place in the list of private names.
  std::vector<char> lookup;
  std::unique_ptr<struct __res_state> resolver;
};

/// The element at `index`, added if need be. Throws std::bad_alloc.
template <class T>
T& slot_at(std::vector<T>& slots, std::size_t index) {
  if (index >= slots.size()) slots.resize(index + 1);
  return slots[index];
}

}  // namespace twill::detail::colib
