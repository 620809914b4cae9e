# Makes `cpack` pack what install.cmake installs, as a .tar.gz and, where dpkg is present, as a .deb.

set(CPACK_GENERATOR TGZ)
find_program(TWILL_DPKG dpkg)
mark_as_advanced(TWILL_DPKG)
if(TWILL_DPKG)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_FILE_NAME "twill-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_CONTACT "The twill authors")
set(CPACK_PACKAGE_DESCRIPTION "Stackful fibers and C++20 tasks on a few threads, with locks, channels and I/O.
This package has the libraries, their headers, and files for CMake and pkg-config.")
set(CPACK_SOURCE_IGNORE_FILES "^${PROJECT_BINARY_DIR}/" "^${PROJECT_SOURCE_DIR}/(build/|[.]git(/|$))")
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_NAME libtwill-dev)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)

# Depends has what twill::twill needs, and Recommends what only backtraces or another component need.
set(depends "")
set(recommends libdw1 pkgconf)
get_property(has_liburing TARGET twill PROPERTY TWILL_HAS_LIBURING)
if(BUILD_SHARED_LIBS)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)  # This also runs ldconfig after installing.
elseif(has_liburing)
  set(depends liburing-dev pkgconf)
  list(REMOVE_ITEM recommends pkgconf)
endif()
if(TARGET twill_tls)
  list(APPEND recommends libssl-dev)
endif()
if(TARGET twill_libevent)
  list(APPEND recommends libevent-dev)
endif()
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
list(JOIN recommends ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS)

include(CPack)
