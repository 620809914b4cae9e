// twill_colib_switch, which switching.cpp describes, with an ordinary return.
#include "colib/switching.hpp"

namespace twill::detail::colib {

void twill_colib_switch(coroutine_state* state, switch_step step, switch_frame outer) { outer(state, step); }

}  // namespace twill::detail::colib
