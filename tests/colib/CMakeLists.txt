twill_add_test(colib_test SOURCES hooks_test.cpp loop_test.cpp routine_test.cpp LIBRARIES twill::colib)
