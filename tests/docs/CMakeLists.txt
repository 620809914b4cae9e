# Each page's C++ blocks must compile. compile_page.py says how to write one.
find_package(Python3 REQUIRED COMPONENTS Interpreter)

set(compiler "${CMAKE_CXX_COMPILER}" -std=c++20)
get_property(components GLOBAL PROPERTY TWILL_COMPONENTS)
foreach(component IN LISTS components)
  list(APPEND compiler "-I$<JOIN:$<TARGET_PROPERTY:${component},INTERFACE_INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>")
endforeach()

function(add_page_test name page)
  add_test(NAME ${name} COMMAND_EXPAND_LISTS
    COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/compile_page.py" "${page}" ${compiler})
  set_tests_properties(${name} PROPERTIES LABELS compile_only TIMEOUT 180)
endfunction()

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
foreach(page IN LISTS pages)
  cmake_path(GET page STEM stem)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${page}")
  file(STRINGS "${page}" blocks REGEX "```c(pp|[+][+])")
  if(blocks)
    add_page_test(docs_${stem} "${page}")
  endif()
endforeach()

add_page_test(docs_check_finds_a_mistake "${CMAKE_CURRENT_SOURCE_DIR}/broken_page.md")
set_tests_properties(docs_check_finds_a_mistake PROPERTIES
  PASS_REGULAR_EXPRESSION "broken_page.md:10:[0-9]+: error: [^\n]*thrice")

add_test(NAME docs_limits_agree_with_the_code COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/check_limits.py")
