// LeakSanitizer scans only the stack that each thread is running on, so it would report whatever a
// suspended context alone points to. These keep a list of such contexts, to be shown to it at exit.
// They exist only in builds with AddressSanitizer.
#pragma once

namespace twill::detail {

struct leak_root;

/// Notes that [`low`, `high`) holds suspended frames, whose locals may be on `fake_stack`.
leak_root* add_leak_root(const void* low, const void* high, void* fake_stack) noexcept;

/// Returns the root's fake stack.
void* fake_stack_of(const leak_root* root) noexcept;

void remove_leak_root(leak_root* root) noexcept;

}  // namespace twill::detail
