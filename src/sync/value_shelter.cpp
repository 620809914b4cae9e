#include <twill/detail/sync/value_shelter.hpp>

#include <exception>

namespace twill::detail {

value_shelter::place* value_shelter::find(const void* origin, void (*restore)(place&)) const noexcept {
  place* known = places_;
  while (known != nullptr && (known->origin != origin || known->restore != restore)) known = known->next;
  return known;
}

void value_shelter::restore_all() {
  std::exception_ptr failure;
  while (places_ != nullptr) {
    place& first = *std::exchange(places_, places_->next);
    try {
      first.restore(first);
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure && this_thread().exceptions->uncaught == exceptions_) std::rethrow_exception(failure);
}

}  // namespace twill::detail
