// Only assembly can pass a call on to libc's vfork, since the child would overwrite the frame of any function
// in between. POSIX lets vfork be a fork.
#include <unistd.h>

#include "hooks/caller.hpp"

void twill::detail::hooks::link_vfork() noexcept {}

extern "C" [[gnu::visibility("default")]] pid_t vfork() noexcept { return fork(); }
