# Finds Cargo, and stops if the platform or the Rust toolchain cannot build thalloc.

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "thalloc needs 64-bit Linux.")
endif()
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR AND NOT THALLOC_RUST_TARGET)
  message(FATAL_ERROR
    "To build thalloc for ${CMAKE_SYSTEM_PROCESSOR}, set THALLOC_RUST_TARGET to its Rust triple.")
endif()

thalloc_read_manifest(rust-version needed)

# The leading space keeps CMake from wrapping the line.
function(thalloc_refuse_toolchain problem)
  unset(THALLOC_CARGO CACHE) # so that the next run finds a newly installed one
  message(FATAL_ERROR " thalloc needs Rust ${needed} or later, but ${problem}. "
    "Install it from https://rustup.rs, or run `rustup update stable`.")
endfunction()

function(thalloc_check_version program)
  execute_process(COMMAND "${program}" --version WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    RESULT_VARIABLE status OUTPUT_VARIABLE reply ERROR_QUIET)
  if(NOT status EQUAL 0 OR NOT reply MATCHES "^[a-z]+ ([0-9]+\\.[0-9]+\\.[0-9]+)")
    thalloc_refuse_toolchain("`${program} --version` failed")
  elseif(CMAKE_MATCH_1 VERSION_LESS needed)
    thalloc_refuse_toolchain("${program} is version ${CMAKE_MATCH_1}")
  endif()
endfunction()

# rustup's folder comes first: it is often not on the path of an IDE, and newer than the system's.
find_program(THALLOC_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin"
  NO_CMAKE_FIND_ROOT_PATH DOC "The cargo that builds thalloc")
if(NOT THALLOC_CARGO)
  thalloc_refuse_toolchain("cargo was not found")
endif()
thalloc_check_version("${THALLOC_CARGO}")

get_filename_component(THALLOC_CARGO_DIR "${THALLOC_CARGO}" DIRECTORY)
if(DEFINED ENV{RUSTC})
  set(THALLOC_RUSTC "$ENV{RUSTC}")
elseif(EXISTS "${THALLOC_CARGO_DIR}/rustc")
  set(THALLOC_RUSTC "${THALLOC_CARGO_DIR}/rustc")
else()
  set(THALLOC_RUSTC rustc)
endif()
thalloc_check_version("${THALLOC_RUSTC}")
