// Who is making a hooked call, and whether they can be suspended in it.
#pragma once

#include <twill/detail/scheduler/fiber_record.hpp>

#include "hooks/host.hpp"
#include "hooks/libc.hpp"

namespace twill::detail::hooks {

struct thread_settings {
  host* guest;
  unsigned hooks_off;       ///< The `without_hooks` held outside any fiber.
  unsigned locked_streams;  ///< By flockfile.
  pid_t vforked_by;         ///< From just before a vfork until the parent's next hooked call.
};

// No hooked call changes thread, so its address may be kept across a wait.
[[gnu::visibility("hidden"),
  gnu::tls_model("initial-exec")]] extern constinit thread_local thread_settings settings;

host* find_host(call what) noexcept;

/// Null if the hook is to make the plain call.
[[gnu::always_inline]] inline host* host_for(call what) noexcept {
  return settings.guest == nullptr && current_fiber() == nullptr ? nullptr : find_host(what);
}

/// Whether the running fiber `self` is somewhere that it may be switched out. It is not when twill's own
/// code, or a signal handler that interrupted that, makes a hooked call.
bool can_park(const fiber_record& self) noexcept;

/// The child of a vfork has its parent's memory but not its descriptors, so it must change nothing.
bool in_vfork_child() noexcept;

// Each file of hooks defines one of these empty functions, and twill_link_hooks() calls them all. That takes
// every file from a static library, also where a sanitizer or an earlier library has defined the same names.
void link_children() noexcept;
void link_condition() noexcept;
void link_connections() noexcept;
void link_descriptors() noexcept;
void link_host_entries() noexcept;
void link_lookup() noexcept;
void link_messages() noexcept;
void link_mutex() noexcept;
void link_once() noexcept;
void link_polling() noexcept;
void link_rwlock() noexcept;
void link_select() noexcept;
void link_sleep() noexcept;
void link_stream_input() noexcept;
void link_stream_output() noexcept;
void link_streams() noexcept;
void link_transfer() noexcept;
void link_vfork() noexcept;

}  // namespace twill::detail::hooks
