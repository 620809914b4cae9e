# The project that scripts/switch-matrix builds again and again: the tests of the switch, and only the
# layers that they need.
cmake_minimum_required(VERSION 3.22)
project(twill_switch_matrix LANGUAGES CXX)

set(layers base context coroutine)
set(tests context/switch_test.cpp)

cmake_path(SET root NORMALIZE "${PROJECT_SOURCE_DIR}/../../..")
find_package(GTest REQUIRED)

add_library(twill)
target_compile_features(twill PUBLIC cxx_std_20)
target_include_directories(twill PUBLIC "${root}/include" "${root}/src" "${root}/tests")
target_compile_options(twill PUBLIC -pthread -fstack-clash-protection "SHELL:-include twill/errno.hpp")
foreach(layer IN LISTS layers)
  add_subdirectory("${root}/src/${layer}" ${layer})
endforeach()

list(TRANSFORM tests PREPEND "${root}/tests/")
add_executable(switch_test ${tests})
target_link_libraries(switch_test PRIVATE twill GTest::gtest_main)
