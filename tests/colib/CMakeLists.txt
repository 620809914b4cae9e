twill_add_test(colib_test SOURCES loop_test.cpp routine_test.cpp LIBRARIES twill::colib)
