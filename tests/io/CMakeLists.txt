twill_add_test(io_test SOURCES polling_test.cpp serve_test.cpp signal_set_test.cpp tcp_test.cpp)
twill_add_test(io_files_test SOURCES asio_stream_test.cpp datagram_test.cpp file_test.cpp unix_test.cpp)
twill_add_test(io_errors_test SOURCES errors_test.cpp OPTIMISED)
twill_add_test(io_resolve_test SOURCES resolve_test.cpp LIBRARIES ${CMAKE_DL_LIBS})

find_package(Boost 1.81 REQUIRED CONFIG)
target_link_libraries(io_files_test PRIVATE Boost::headers)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME io_servers_test
  COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/servers_test.py" "${PROJECT_BINARY_DIR}/examples")
set_tests_properties(io_servers_test PROPERTIES TIMEOUT 180)
if(CMAKE_CXX_FLAGS MATCHES "sanitize=.*thread")
  set_tests_properties(io_servers_test PROPERTIES ENVIRONMENT TWILL_TEST_CONNECTIONS=500)
elseif(CMAKE_CXX_FLAGS MATCHES "sanitize=.*undefined")
  set_tests_properties(io_servers_test PROPERTIES ENVIRONMENT TWILL_TEST_NEEDS_SPARE_DESCRIPTORS=1)
endif()
