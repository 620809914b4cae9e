target_sources(twill PRIVATE
  coroutine.cpp
  shared_stack.cpp)
