# Each example is one call to twill_add_example (cmake/testing.cmake).
twill_add_example(take_turns SOURCES take_turns.cpp)
twill_add_example(walk_tree SOURCES walk_tree.cpp)
