target_sources(twill PRIVATE
  crash_report.cpp
  deadlocks.cpp
  debug_info.cpp
  debugger.cpp
  dump.cpp
  dump_on_signal.cpp
  os_locks.cpp
  proc.cpp
  reporter.cpp
  sampling.cpp
  simulate.cpp
  simulation.cpp
  simulation_chooser.cpp
  simulation_report.cpp
  stack_copy.cpp
  survey.cpp
  symbols.cpp
  text.cpp
  trace.cpp
  trace_json.cpp
  trace_log.cpp
  unwinder.cpp
  watchdog.cpp)

# Only their headers are needed: libdw is loaded when a backtrace is first wanted.
find_path(TWILL_LIBDW_INCLUDE_DIR elfutils/libdwfl.h REQUIRED)
find_path(TWILL_JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED)
target_include_directories(twill SYSTEM PRIVATE "${TWILL_LIBDW_INCLUDE_DIR}" "${TWILL_JSON_INCLUDE_DIR}")

set(script "${CMAKE_CURRENT_SOURCE_DIR}/twill-gdb.py")
set_source_files_properties(debugger.cpp TARGET_DIRECTORY twill PROPERTIES
  COMPILE_DEFINITIONS "TWILL_GDB_SCRIPT=\"${script}\""
  OBJECT_DEPENDS "${script}")
if(TWILL_INSTALL)
  install(FILES "${script}" DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/twill")
endif()
