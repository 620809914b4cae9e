# The libraries that twill installs, with their CMake package and pkg-config files.

include(CMakePackageConfigHelpers)

# twill_add_component(NAME DESCRIPTION text [SOURCES file...] [PC_NAME name] [REQUIRES module...])
#
# Adds the library target twill_NAME, known to users as twill::NAME and to pkg-config as twill-NAME
# (or PC_NAME). It links twill::twill and sees the private headers in src/.
#
# REQUIRES names pkg-config modules, which users link too. If one is missing, the component is left
# out with a message, so follow the call with `if(NOT TARGET twill_NAME) return() endif()`.
function(twill_add_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "DESCRIPTION;PC_NAME" "SOURCES;REQUIRES")
  if(name STREQUAL "twill")
    set(target twill)
  else()
    set(target twill_${name})
  endif()
  if(NOT arg_PC_NAME)
    string(REPLACE "_" "-" arg_PC_NAME ${target})
  endif()

  if(arg_REQUIRES)
    find_package(PkgConfig QUIET)
    if(PKG_CONFIG_FOUND)
      pkg_check_modules(${target}_needs QUIET IMPORTED_TARGET GLOBAL ${arg_REQUIRES})
    endif()
    if(NOT ${target}_needs_FOUND)
      list(JOIN arg_REQUIRES ", " modules)
      message(STATUS "twill: leaving out twill::${name}, which needs pkg-config to find ${modules}")
      return()
    endif()
  endif()

  add_library(${target} ${arg_SOURCES})
  add_library(twill::${name} ALIAS ${target})
  twill_set_warnings(${target})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  # Before 1.0, each minor version may break the ABI.
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    OUTPUT_NAME ${arg_PC_NAME}
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    TWILL_DESCRIPTION "${arg_DESCRIPTION}"
    TWILL_REQUIRES "${arg_REQUIRES}")
  if(NOT target STREQUAL "twill")
    target_link_libraries(${target} PUBLIC twill)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN")
  endif()
  if(arg_REQUIRES)
    target_link_libraries(${target} PUBLIC PkgConfig::${target}_needs)
  endif()
  set_property(GLOBAL APPEND PROPERTY TWILL_COMPONENTS ${target})
endfunction()

# twill_export_flags(TARGET [COMPILE flag...] [LINK flag...])
#
# Gives flags to a component and to its users, whether they come by CMake or by pkg-config.
function(twill_export_flags target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMPILE;LINK")
  target_compile_options(${target} PUBLIC ${arg_COMPILE})
  target_link_libraries(${target} PUBLIC ${arg_LINK})
  set_property(TARGET ${target} APPEND PROPERTY TWILL_PC_CFLAGS ${arg_COMPILE})
  set_property(TARGET ${target} APPEND PROPERTY TWILL_PC_LIBS ${arg_LINK})
endfunction()

function(twill_install_package)
endfunction()
