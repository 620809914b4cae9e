#pragma once

namespace twill {
namespace detail {

// twill::hooks defines these. They are weak, so that a program may ask without linking it.
[[gnu::weak]] bool hooks_come_first() noexcept;
[[gnu::weak]] void turn_hooks_off();
[[gnu::weak]] void turn_hooks_on() noexcept;

}  // namespace detail

/// Whether blocking libc calls park the calling fiber: `twill::hooks` is linked, and the dynamic linker finds
/// its functions before libc's. `without_hooks` does not change the answer.
inline bool hooks_active() noexcept {
  return &detail::hooks_come_first != nullptr && detail::hooks_come_first();
}

/// While it lives, the I/O, sleeps and lookups of the fiber or thread that made it are libc's own, and block
/// the thread. Guards nest, and affect no other fiber.
///
/// pthread locks stay hooked, since blocking on one that a parked fiber holds would never end.
class without_hooks {
 public:
  without_hooks() {
    if (&detail::turn_hooks_off != nullptr) detail::turn_hooks_off();
  }
  without_hooks(const without_hooks&) = delete;
  without_hooks& operator=(const without_hooks&) = delete;
  ~without_hooks() {
    if (&detail::turn_hooks_on != nullptr) detail::turn_hooks_on();
  }
};

}  // namespace twill
