# The program of scripts/soak. It is neither in `all` nor a test. Faults are injected with the linker's --wrap,
# which does not reach into a shared twill.

# Shared, because twill preempts no program whose `operator new` is in the executable.
add_library(soak_injector SHARED EXCLUDE_FROM_ALL injector.cpp)
target_compile_features(soak_injector PUBLIC cxx_std_20)
twill_set_warnings(soak_injector)
foreach(symbol _Znwm _ZnwmRKSt9nothrow_t _Znam _ZnamRKSt9nothrow_t _ZnwmSt11align_val_t mmap pthread_create)
  target_link_options(soak_injector INTERFACE "LINKER:--wrap=${symbol}")
endforeach()

twill_add_program(soak
  SOURCES
    failure.cpp
    fault_driver.cpp
    footprint.cpp
    main.cpp
    options.cpp
    pool_faults.cpp
    round.cpp
    supervisor.cpp
    scenarios/channels.cpp
    scenarios/families.cpp
    scenarios/files.cpp
    scenarios/locks.cpp
    scenarios/runtimes.cpp
    scenarios/server.cpp
    scenarios/streams.cpp
  LIBRARIES twill::hooks soak_injector)
set_target_properties(soak PROPERTIES EXCLUDE_FROM_ALL ON)
target_include_directories(soak PRIVATE . "${PROJECT_SOURCE_DIR}/src")
target_link_options(soak PRIVATE
  "LINKER:--wrap=_ZN5twill6detail19allocate_block_slowEm,--wrap=_ZN5twill6detail20allocate_record_slowEv")
if(CMAKE_CXX_FLAGS MATCHES "sanitize=[a-z,]*undefined")
  target_compile_definitions(soak PRIVATE SOAK_UBSAN)
endif()
