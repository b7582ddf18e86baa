/* With a stub first on the path, both thalloc and a CUDA runtime loaded later get the driver. */
#include <dlfcn.h>
#include <stdio.h>
#include <thalloc.h>

int main(void) {
  if (!th_cuda_alloc(100, 0, NULL)) return fprintf(stderr, "%s\n", th_last_error()), 1;
  return !dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuDeviceGetCount");
}
