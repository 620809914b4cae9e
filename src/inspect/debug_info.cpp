#include "inspect/debug_info.hpp"

#include <dlfcn.h>
#include <unistd.h>

namespace twill::detail {

debug_info::debug_info() {
  // It stays loaded.
  void* const library = dlopen("libdw.so.1", RTLD_LAZY | RTLD_LOCAL);
  const auto load = [&]<class Function>(Function& function, const char* name) {
    if (!problem_.empty()) return;
    if (library != nullptr) function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) problem_ = dlerror();
  };
#define TWILL_LOAD(name) load(name, #name);
  TWILL_LIBDW_FUNCTIONS(TWILL_LOAD)
#undef TWILL_LOAD
  if (!problem_.empty()) return;

  // The standard search for debug files would also ask a debuginfod server.
  callbacks_.find_elf = dwfl_linux_proc_find_elf;
  callbacks_.find_debuginfo = dwfl_build_id_find_debuginfo;
  Dwfl* const session = dwfl_begin(&callbacks_);
  if (session != nullptr && dwfl_linux_proc_report(session, getpid()) == 0 &&
      dwfl_report_end(session, nullptr, nullptr) == 0) {
    session_ = session;
  } else {
    dwfl_end(session);
    problem_ = "libdw cannot read /proc/self/maps";
  }
}

debug_info::~debug_info() {
  if (session_ != nullptr) dwfl_end(session_);
}

// libdw gives the last module for every address above it, such as those of the main thread's stack.
Dwfl_Module* debug_info::module_at(Dwarf_Addr address) const noexcept {
  Dwfl_Module* const module = session_ != nullptr ? dwfl_addrmodule(session_, address) : nullptr;
  Dwarf_Addr end = 0;
  if (module != nullptr) dwfl_module_info(module, nullptr, nullptr, &end, nullptr, nullptr, nullptr, nullptr);
  return address < end ? module : nullptr;
}

}  // namespace twill::detail
