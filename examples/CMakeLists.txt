# Each example is one call to twill_add_example (cmake/testing.cmake).
