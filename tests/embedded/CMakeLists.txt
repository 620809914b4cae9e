twill_add_test(embedded_test SOURCES embedded_test.cpp)

if(TARGET twill::libevent)
  target_sources(embedded_test PRIVATE libevent_test.cpp)
  target_link_libraries(embedded_test PRIVATE twill::libevent)

  add_test(NAME libevent_example COMMAND libevent_callbacks)
  set_tests_properties(libevent_example PROPERTIES TIMEOUT 180
    PASS_REGULAR_EXPRESSION "^callback 1\ncallback 2\ncallback 3\nanother thread says 42\n$")
endif()
