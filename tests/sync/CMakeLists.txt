
# Channels, select, scopes, timers and pipelines.
twill_add_test(channels_test SOURCES
  channel_test.cpp
  channel_value_test.cpp
  select_test.cpp)
twill_add_test(channel_memory_test SOURCES channel_memory_test.cpp)
twill_add_test(scopes_test SOURCES pipeline_test.cpp scope_test.cpp timer_test.cpp)
