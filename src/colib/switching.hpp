#pragma once

#include <twill/detail/coroutine/state.hpp>

namespace twill::detail::colib {

using switch_step = void (*)(coroutine_state* state);
using switch_frame = void (*)(coroutine_state* state, switch_step step);

/// Calls `outer(state, step)`. Where the architecture has a file for it, it then returns by a jump.
extern "C" [[gnu::visibility("hidden")]] void twill_colib_switch(coroutine_state* state, switch_step step,
                                                                 switch_frame outer);

}  // namespace twill::detail::colib
