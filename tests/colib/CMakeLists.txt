twill_add_test(colib_test SOURCES hooks_test.cpp loop_test.cpp routine_test.cpp
  LIBRARIES twill::colib twill::hooks hooks_slow_resolver)

# scripts/check-install builds these too, against an installation and to other standards.
file(GLOB programs CONFIGURE_DEPENDS programs/*.cpp)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM stem)
  twill_add_libco_program(colib_${stem}_program "${source}")
  add_test(NAME colib_${stem}_program COMMAND colib_${stem}_program)
  set_tests_properties(colib_${stem}_program PROPERTIES TIMEOUT 180)
endforeach()

add_test(NAME colib_echo_test
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/echo_test.sh" $<TARGET_FILE:libco_echo_server> $<TARGET_FILE:libco_echo_client>)
set_tests_properties(colib_echo_test PROPERTIES TIMEOUT 180)
