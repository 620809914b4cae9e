# The project that scripts/switch-matrix builds again and again: the tests of the switch, and only the
# layers that they need. With link-time optimisation it adds the tests of what that might break.
cmake_minimum_required(VERSION 3.22)
project(twill_switch_matrix LANGUAGES CXX)

cmake_path(SET root NORMALIZE "${PROJECT_SOURCE_DIR}/../../..")
find_package(GTest REQUIRED)
set(tests context/switch_test.cpp)

if(CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  list(APPEND tests scheduler/thread_state_test.cpp io/errors_test.cpp)
  add_subdirectory("${root}" twill EXCLUDE_FROM_ALL)
else()
  include("${root}/cmake/cpu.cmake")
  add_library(twill)
  target_compile_features(twill PUBLIC cxx_std_20)
  target_include_directories(twill PUBLIC "${root}/include" "${root}/src")
  target_compile_options(twill PUBLIC -pthread -fstack-clash-protection "SHELL:-include twill/errno.hpp")
  foreach(layer base context coroutine)
    add_subdirectory("${root}/src/${layer}" ${layer})
  endforeach()
endif()

list(TRANSFORM tests PREPEND "${root}/tests/")
add_executable(switch_test ${tests})
target_include_directories(switch_test PRIVATE "${root}/tests" "${root}/src")
target_link_libraries(switch_test PRIVATE twill GTest::gtest_main)
