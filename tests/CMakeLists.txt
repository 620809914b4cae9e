# Every folder here with a CMakeLists.txt is added. It calls twill_add_test (cmake/testing.cmake).
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
