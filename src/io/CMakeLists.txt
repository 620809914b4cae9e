target_sources(twill PRIVATE
  connect_operation.cpp
  connection_group.cpp
  descriptor.cpp
  embedded_runtime.cpp
  endpoint.cpp
  epoll_poller.cpp
  epoll_set.cpp
  file.cpp
  file_operation.cpp
  io_error.cpp
  make_poller.cpp
  read_buffer.cpp
  readiness.cpp
  resolve.cpp
  send_file.cpp
  signal_set.cpp
  socket_calls.cpp
  sockets.cpp
  stream_base.cpp
  tcp.cpp
  thread_watcher.cpp
  udp.cpp
  unix_socket.cpp)

option(TWILL_USE_LIBURING "Build the io_uring back end if pkg-config finds liburing 2.3 or later" ON)
set(liburing "")
if(TWILL_USE_LIBURING)
  twill_find_modules(liburing liburing)
endif()
if(liburing AND twill_liburing_VERSION VERSION_GREATER_EQUAL 2.3)
  target_sources(twill PRIVATE ring.cpp uring_poller.cpp)
  target_link_libraries(twill PRIVATE ${liburing})
  set_property(TARGET twill PROPERTY TWILL_HAS_LIBURING TRUE)
else()
  message(STATUS "twill: leaving out the io_uring back end, which needs liburing 2.3 or later")
  target_sources(twill PRIVATE uring_absent.cpp)
endif()
