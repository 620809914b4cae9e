# Installs the components, with a CMake package and a pkg-config file each. No installed file names
# the prefix, so the tree may be moved.

include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/twill")
set(generated "${PROJECT_BINARY_DIR}/package")

# Sorts what a component's users must link into pkg-config's terms: `libs` (flags), `requires` (.pc
# files) and `modules` (those of `requires` that are not twill's). A static library's private
# dependencies are among them, so plain `pkg-config --libs` is enough for either kind of library.
function(twill_link_interface target)
  get_property(libs TARGET ${target} PROPERTY TWILL_PC_SELF)
  set(requires "")
  set(modules "")
  get_property(items TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
  list(FILTER items EXCLUDE REGEX "^::@")  # CMake's notes of which folder linked an item.
  foreach(entry IN LISTS items)
    string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" item "${entry}")
    string(REGEX REPLACE "::@.*" "" item "${item}")
    if(item MATCHES "^PkgConfig::twill_(.+)")
      list(APPEND requires ${CMAKE_MATCH_1})
      list(APPEND modules ${CMAKE_MATCH_1})
    elseif(item MATCHES "^twill" AND TARGET ${item})
      if(item STREQUAL entry AND NOT ARGN)
        get_property(pc_name TARGET ${item} PROPERTY OUTPUT_NAME)
        list(APPEND requires "${pc_name} = ${PROJECT_VERSION}")
      else()
        # Requiring its .pc file would pass on its compile flags.
        twill_link_interface(${item} hidden_)
        list(APPEND libs ${hidden_libs})
        list(APPEND requires ${hidden_requires})
      endif()
    elseif(item MATCHES "^-")
      list(APPEND libs ${item})
    elseif(item MATCHES "^[A-Za-z0-9_+-]+$" AND NOT TARGET ${item})
      list(APPEND libs -l${item})
    else()
      message(FATAL_ERROR "twill: ${target} links ${item}, which its .pc file cannot express. "
                          "Use twill_link_modules, a flag or a library's bare name.")
    endif()
  endforeach()
  foreach(result libs requires modules)
    set(${ARGN}${result} "${${result}}" PARENT_SCOPE)
  endforeach()
endfunction()

function(twill_install_pc_file target libs requires)
  get_property(pc_name TARGET ${target} PROPERTY OUTPUT_NAME)
  get_property(description TARGET ${target} PROPERTY TWILL_DESCRIPTION)
  get_property(variables TARGET ${target} PROPERTY TWILL_PC_VARIABLES)
  get_property(cflags TARGET ${target} PROPERTY TWILL_PC_CFLAGS)
  list(JOIN variables "\n" variables)
  list(JOIN cflags " " cflags)
  list(JOIN libs " " libs)
  list(REMOVE_DUPLICATES requires)
  list(JOIN requires ", " requires)
  file(RELATIVE_PATH to_includedir "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file("${PROJECT_SOURCE_DIR}/cmake/component.pc.in" "${generated}/${pc_name}.pc" @ONLY)
  install(FILES "${generated}/${pc_name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

# Installs libNAME.a as a linker script, so that -lNAME alone brings all that a static component needs.
function(twill_install_archive_script name libs modules)
  foreach(module IN LISTS modules)
    list(TRANSFORM twill_${module}_LIBRARIES PREPEND -l OUTPUT_VARIABLE flags)
    list(APPEND libs ${flags})
  endforeach()
  list(FILTER libs INCLUDE REGEX "^-l")
  list(REMOVE_DUPLICATES libs)
  list(TRANSFORM libs REPLACE "^-l(twill.*)" "lib\\1.a")  # The linker looks for these beside the script.
  list(JOIN libs " " libs)
  file(CONFIGURE OUTPUT "${generated}/lib${name}.a" CONTENT "GROUP(${libs})\n")
  install(FILES "${generated}/lib${name}.a" TYPE LIB)
endfunction()

set(component_imports "")
get_property(components GLOBAL PROPERTY TWILL_COMPONENTS)
foreach(target IN LISTS components)
  get_property(name TARGET ${target} PROPERTY EXPORT_NAME)
  twill_link_interface(${target})
  install(TARGETS ${target} EXPORT ${target})
  install(EXPORT ${target} NAMESPACE twill:: FILE target-${name}.cmake DESTINATION "${package_dir}")
  twill_install_pc_file(${target} "${libs}" "${requires}")
  get_property(script TARGET ${target} PROPERTY TWILL_ARCHIVE_SCRIPT)
  if(script)
    twill_install_archive_script(${script} "${libs}" "${requires}")
  endif()
  string(JOIN " " arguments ${name} ${modules})
  string(APPEND component_imports "_twill_import(${arguments})\n")
endforeach()

configure_file("${PROJECT_SOURCE_DIR}/cmake/twill-config.cmake.in" "${generated}/twill-config.cmake" @ONLY)
# Any later version will do: docs/compatibility.md.
write_basic_package_version_file("${generated}/twill-config-version.cmake" COMPATIBILITY AnyNewerVersion)
install(FILES "${generated}/twill-config.cmake" "${generated}/twill-config-version.cmake"
  DESTINATION "${package_dir}")
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" TYPE INCLUDE)
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/twill")
