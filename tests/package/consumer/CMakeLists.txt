# A project outside twill's build. scripts/check-install builds it against an installed twill, and
# with TWILL_SOURCE_DIR, against twill as a subproject.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)

if(TWILL_SOURCE_DIR)
  function(read_settings result)
    get_directory_property(options COMPILE_OPTIONS)
    get_directory_property(definitions COMPILE_DEFINITIONS)
    set(${result} "${options}|${definitions}|${CMAKE_BUILD_TYPE}|${CMAKE_CXX_FLAGS}|${CMAKE_CXX_STANDARD}|\
${CMAKE_CXX_EXTENSIONS}|${CMAKE_EXE_LINKER_FLAGS}|${BUILD_SHARED_LIBS}|${BUILD_TESTING}" PARENT_SCOPE)
  endfunction()

  set(BUILD_TESTING ON)
  read_settings(before)
  add_subdirectory("${TWILL_SOURCE_DIR}" twill)
  read_settings(after)
  if(NOT before STREQUAL after)
    message(FATAL_ERROR "twill changed its parent's settings from ${before} to ${after}")
  endif()
  get_directory_property(folders DIRECTORY "${TWILL_SOURCE_DIR}" SUBDIRECTORIES)
  if(NOT folders STREQUAL "${TWILL_SOURCE_DIR}/src")
    message(FATAL_ERROR "As a subproject, twill should build only src, but builds ${folders}")
  endif()
else()
  find_package(twill 0.1 REQUIRED)
endif()

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE twill::twill)

add_executable(components components.cpp)
target_link_libraries(components PRIVATE twill::tls twill::libevent)

add_executable(errno_opt_out errno_opt_out.cpp)
target_link_libraries(errno_opt_out PRIVATE twill::twill)
set_target_properties(errno_opt_out PROPERTIES TWILL_NO_ERRNO_INCLUDE ON)

add_executable(libco_consumer ../../colib/programs/condition.cpp)
target_link_libraries(libco_consumer PRIVATE twill::colib)
set_target_properties(libco_consumer PROPERTIES CXX_STANDARD 98)

add_library(blocking_library SHARED blocking_library.cpp)
target_compile_options(blocking_library PRIVATE -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64)

add_executable(hooked hooked.cpp)
target_link_libraries(hooked PRIVATE -Wl,--as-needed twill::hooks blocking_library)
