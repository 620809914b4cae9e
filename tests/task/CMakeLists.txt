twill_add_test(task_test
  SOURCES task_test.cpp spawn_test.cpp waits_test.cpp when_all_test.cpp foreign_test.cpp co_generator_test.cpp)
twill_add_test(task_twins_test SOURCES io_twins_test.cpp mixed_property_test.cpp sync_twins_test.cpp)

# The optimiser lays frames out differently, and may turn a resume into a jump.
twill_add_test(task_optimised_test SOURCES task_test.cpp OPTIMISED)
