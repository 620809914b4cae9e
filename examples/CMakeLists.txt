# Each example is one call to twill_add_example (cmake/testing.cmake).
twill_add_example(take_turns SOURCES take_turns.cpp)
twill_add_example(walk_tree SOURCES walk_tree.cpp)
twill_add_example(echo_server SOURCES echo_server.cpp)

find_package(Boost 1.81 REQUIRED CONFIG)
twill_add_example(http_server
  SOURCES http_server/document_root.cpp http_server/main.cpp http_server/request_reader.cpp http_server/session.cpp
  LIBRARIES Boost::headers)
