target_sources(twill PRIVATE
  leak_roots.cpp
  overflow.cpp
  sanitizers.cpp
  saved_stack.cpp
  stack_memory.cpp
  stack_pool.cpp
  stack_slab.cpp
  switch_x86_64.cpp)

# Link-time optimisation cannot see a symbol that assembly defines.
set_source_files_properties(switch_x86_64.cpp TARGET_DIRECTORY twill PROPERTIES COMPILE_OPTIONS -fno-lto)

# The switch carries unwind directives, which need every function that holds one to have unwind tables.
target_compile_options(twill PRIVATE -fasynchronous-unwind-tables)
