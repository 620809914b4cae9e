# Channels, select, scopes, timers and pipelines.
twill_add_test(channels_test SOURCES
  channel_property_test.cpp
  channel_test.cpp
  channel_value_test.cpp
  select_test.cpp)
twill_add_test(channel_memory_test SOURCES channel_memory_test.cpp)
twill_add_test(scopes_test SOURCES pipeline_test.cpp scope_property_test.cpp scope_test.cpp timer_test.cpp)

# Locks and signals.
twill_add_test(locks_test SOURCES
  condition_variable_test.cpp
  counting_test.cpp
  early_destruction_test.cpp
  lending_test.cpp
  lock_property_test.cpp
  mutex_test.cpp
  one_shot_test.cpp
  shared_mutex_test.cpp)
twill_add_test(lock_allocation_test SOURCES lock_allocation_test.cpp)
