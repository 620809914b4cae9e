#pragma once

#if defined(__x86_64__)
#include "inspect/cpu_x86_64.hpp"
#endif
