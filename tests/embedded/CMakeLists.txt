twill_add_test(embedded_test SOURCES embedded_test.cpp)

if(TARGET twill::libevent)
  target_sources(embedded_test PRIVATE libevent_test.cpp)
  target_link_libraries(embedded_test PRIVATE twill::libevent)
endif()
