
# Channels, select, scopes and timers.
target_sources(twill PRIVATE
  channel.cpp
  scope.cpp
  select.cpp
  slot_queue.cpp
  timer.cpp
  value_shelter.cpp)
