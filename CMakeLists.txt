# Builds the libraries with Cargo and presents them as CMake targets. See docs/install.md.
cmake_minimum_required(VERSION 3.16...3.31)

include("${CMAKE_CURRENT_LIST_DIR}/cmake/Manifest.cmake")
thalloc_read_manifest(version THALLOC_VERSION)
thalloc_read_manifest(description THALLOC_DESCRIPTION)
string(REGEX MATCH "^[0-9.]+" THALLOC_VERSION_NUMBER "${THALLOC_VERSION}")
project(thalloc VERSION ${THALLOC_VERSION_NUMBER} DESCRIPTION "${THALLOC_DESCRIPTION}" LANGUAGES C)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" THALLOC_IS_TOP_LEVEL)
option(THALLOC_INSTALL "Add thalloc's install rules" ${THALLOC_IS_TOP_LEVEL})
option(THALLOC_EXTRAS "Also build the thalloc tool and the THC libraries" ON)
set(THALLOC_PROFILE release CACHE STRING "Cargo's profile: release or debug")
set(THALLOC_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH
  "Where Cargo builds; build trees may share one")
set(THALLOC_RUST_TARGET "" CACHE STRING "The Rust target triple, when cross-compiling")

include(cmake/Rust.cmake)
include(cmake/Build.cmake)
if(THALLOC_INSTALL)
  include(cmake/Install.cmake)
  if(THALLOC_IS_TOP_LEVEL)
    include(cmake/Package.cmake)
  endif()
endif()
