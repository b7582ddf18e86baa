// A C++ client that knows only THC's headers, and whose error handler throws.
#include <THC/THCS.h>

#include <iostream>
#include <stdexcept>

int main() {
  THSetErrorHandler([](const char *message, void *) { throw std::runtime_error(message); }, nullptr);
  THCState *state = THCState_alloc();
  try {
    THCudaInit(state);
    THCudaHalfStorage *storage = THCudaHalfStorage_newWithSize1(state, THC_float2half(1.5));
    std::cout << THC_half2float(THCudaHalfStorage_get(state, storage, 0)) << ' ';
    THCudaHalfStorage_resize(state, storage, 1L << 50);
  } catch (const std::runtime_error &error) {
    std::cout << error.what() << '\n';
  }
}
