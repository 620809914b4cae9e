// Selects the file that holds what the base layer needs from the processor.
#pragma once

#if defined(__x86_64__) && defined(__LP64__)
#include <twill/detail/base/cpu_x86_64.hpp>
#else
#error "twill: this processor is not supported; x86-64 is."
#endif
