twill_add_test(base_test SOURCES block_pool_test.cpp clock_test.cpp primitives_test.cpp)

# The errno header is force-included in every file of a program, however old its dialect.
add_test(NAME errno_header_is_harmless_in_cpp98
  COMMAND "${CMAKE_CXX_COMPILER}" -std=c++98 -pedantic -Wall -Wextra -Werror -fsyntax-only
    -include "${PROJECT_SOURCE_DIR}/include/twill/errno.hpp" -x c++ "${CMAKE_CURRENT_SOURCE_DIR}/cpp98_source.txt")
set_tests_properties(errno_header_is_harmless_in_cpp98 PROPERTIES LABELS compile_only)
