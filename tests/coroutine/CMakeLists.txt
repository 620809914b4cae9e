twill_add_test(coroutine_test SOURCES coroutine_test.cpp generator_test.cpp shared_stack_test.cpp)

function(add_example_test name expected)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}" TIMEOUT 60)
endfunction()

add_example_test(example_take_turns "^ping 1\npong 1\nping 2\npong 2\n$" take_turns 2)
add_example_test(example_take_turns_help "^Usage: take_turns" take_turns --help)
add_example_test(example_take_turns_refuses_rubbish "ROUNDS must be a whole number" take_turns 2x)
add_example_test(example_walk_tree "^apple\nfig\npear\n$" walk_tree pear apple fig)
add_example_test(example_walk_tree_help "^Usage: walk_tree" walk_tree --help)

# valgrind cannot run a sanitized program, nor read all of clang's debug information. The tests left out
# measure or limit memory, abort, or are slow there.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME coroutines_are_clean_under_valgrind
    COMMAND valgrind --quiet --error-exitcode=1 --leak-check=full $<TARGET_FILE:coroutine_test>
      --gtest_filter=-*costs_far_less*:*no_memory*:*aborts*:*nest_deeply*)
  set_tests_properties(coroutines_are_clean_under_valgrind PROPERTIES TIMEOUT 180)
endif()
