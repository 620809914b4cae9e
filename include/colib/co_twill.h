// What twill adds to libco's interface.
#pragma once

/// Makes hooked calls behave as their manual pages say, for the whole process and from now on: there is no
/// hidden timeout, and every blocking call on any descriptor suspends only the coroutine. Without it they
/// keep libco's limits. docs/from-libco.md lists the differences. Any thread may call it.
void co_use_posix_hooks();
