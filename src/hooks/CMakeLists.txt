twill_add_component(hooks
  DESCRIPTION "Makes blocking libc calls park the fiber"
  SOURCES
    caller.cpp
    children.cpp
    condition.cpp
    connections.cpp
    contested_call.cpp
    descriptor_call.cpp
    descriptor_notes.cpp
    descriptors.cpp
    fiber_host.cpp
    host_entries.cpp
    libc.cpp
    locking.cpp
    lookup.cpp
    messages.cpp
    mutex.cpp
    once.cpp
    parking_lot.cpp
    polling.cpp
    rwlock.cpp
    select.cpp
    sleep.cpp
    stream_input.cpp
    stream_output.cpp
    streams.cpp
    transfer.cpp
    vfork.cpp
    vfork_${TWILL_CPU}.cpp)
target_link_libraries(twill_hooks PRIVATE ${CMAKE_DL_LIBS})

# libc's fortified headers define some of the hooked names themselves. Link-time optimisation would hide the
# hooks from calls that the compiler makes up later, such as `puts` for a `printf`.
target_compile_options(twill_hooks PRIVATE -U_FORTIFY_SOURCE -fno-lto)

# When only a shared library makes the calls, nothing in the program refers to the hooks. The linker would then
# take nothing from an archive, and --as-needed would drop a shared object.
get_target_property(kind twill_hooks TYPE)
if(kind STREQUAL "SHARED_LIBRARY")
  target_link_options(twill_hooks INTERFACE
    "LINKER:--push-state,--no-as-needed,$<TARGET_LINKER_FILE:$<TARGET_NAME:twill_hooks>>,--pop-state")
  set_property(TARGET twill_hooks PROPERTY TWILL_PC_SELF "-Wl,--push-state,--no-as-needed,-ltwill-hooks,--pop-state")
else()
  target_link_options(twill_hooks INTERFACE "LINKER:-u,twill_link_hooks")
  set_property(TARGET twill_hooks PROPERTY TWILL_PC_SELF "-Wl,-u,twill_link_hooks" "-ltwill-hooks")
endif()
