twill_add_test(kv_parser_test SOURCES parser_test.cpp LIBRARIES kv_command_parser)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME kv_server_test
  COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/kv_server_test.py" "${PROJECT_BINARY_DIR}/examples")
set_tests_properties(kv_server_test PROPERTIES TIMEOUT 180)
