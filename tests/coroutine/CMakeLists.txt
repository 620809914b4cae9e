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
