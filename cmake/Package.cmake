# `cpack` in the build tree makes a .tar.gz and a .deb.

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_VERSION "${THALLOC_VERSION}")
set(CPACK_PACKAGE_FILE_NAME "thalloc-${THALLOC_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_VENDOR "The thalloc project")
set(CPACK_PACKAGE_CONTACT "The thalloc project" CACHE STRING "The maintainer that the .deb names")
set(CPACK_PACKAGE_DESCRIPTION
  "The shared and static libraries, headers, CMake and pkg-config files, and the thalloc tool.")
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
# To Debian, 1.0.0~rc1 comes before 1.0.0.
string(REPLACE "-" "~" CPACK_DEBIAN_PACKAGE_VERSION "${THALLOC_VERSION}")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # also runs ldconfig after an install
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
find_program(THALLOC_SHLIBDEPS dpkg-shlibdeps)
mark_as_advanced(THALLOC_SHLIBDEPS)
if(THALLOC_SHLIBDEPS)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
else()
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6, libgcc-s1")
endif()

include(CPack)
