/* Counted CUDA streams. */
#ifndef THC_STREAM_INC
#define THC_STREAM_INC

#include "THCGeneral.h"

struct THCStream {
  cudaStream_t stream; /* NULL for a device's default stream */
  int device;
  int refcount;
};

#include "declared/THCStream.h"

#endif
