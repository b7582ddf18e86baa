# shellcheck shell=bash disable=SC2154 # sourced by ../run
# Each limit of docs/reliability.md, met and passed, and chains that are far longer than the stack.
# shellcheck source=c_tests/device/standin/driver.sh
. "$root/c_tests/device/standin/driver.sh"

find_cuda_header
build_standin "$target/standin"
c_cases limits "$part"/*.c "$root/c_tests/device/tensors/mock.c" -isystem "$cuda_include" "-I$standin_sources" \
  "-I$root/c_tests/device" -lthalloc_thc "-L$target/standin" \
  "-Wl,--no-as-needed,--disable-new-dtags,-rpath,$target/standin" -lcuda
