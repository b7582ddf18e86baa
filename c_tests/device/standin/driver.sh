# shellcheck shell=bash disable=SC2034,SC2154 # shares variables with scripts/lib.sh and its callers
# Builds the stand-in CUDA driver. Source scripts/lib.sh, or the harness's lib.sh, first.

standin_sources=$root/c_tests/device/standin

# find_cuda_header: sets cuda_include to the folder of NVIDIA's cuda.h, installed if need be.
find_cuda_header() {
  need_pip nvidia-cuda-runtime-cu12==12.9.79
  cuda_include=$(echo "$venv"/lib/python*/site-packages/nvidia/cuda_runtime/include)
}

# build_standin FOLDER [FLAG...]: makes FOLDER/libcuda.so.1 and libcuda.so, unless they are up to
# date. With -DSTANDIN_OLD it lacks mapping and stream ids.
build_standin() {
  local folder=$1 library=$1/libcuda.so.1
  [ -f "$library" ] && [ -z "$(find "$standin_sources" -newer "$library")" ] && return
  mkdir -p "$folder"
  "${CC:-cc}" -std=gnu11 -O2 -ftree-vectorize -g -Wall -Wextra -Werror -pthread -shared -fPIC \
    -fvisibility=hidden -isystem "$cuda_include" -Wl,-soname,libcuda.so.1 "${@:2}" \
    "$standin_sources"/*.c -o "$library"
  ln -sf libcuda.so.1 "$folder/libcuda.so"
}

# use_cuda_driver: makes later programs load the stand-in, or with THALLOC_TEST_GPU=1 the machine's
# own driver. Sets cuda_driver to say which, and cuda_flags to compile and link against either.
use_cuda_driver() {
  find_cuda_header
  build_standin "$target/standin"
  cuda_flags=(-isystem "$cuda_include" "-I$standin_sources" "-I$root/c_tests/device"
    "-L$target/standin" -lcuda)
  if [ "${THALLOC_TEST_GPU:-0}" = 1 ]; then
    cuda_driver="this machine's CUDA driver"
  else
    cuda_driver="the stand-in driver, not a GPU"
    export LD_LIBRARY_PATH=$target/standin${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  fi
}
