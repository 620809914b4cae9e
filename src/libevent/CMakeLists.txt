twill_add_component(libevent
  DESCRIPTION "twill's fibers inside a libevent loop"
  SOURCES libevent.cpp
  REQUIRES libevent
  MIN_VERSION 2.1)
