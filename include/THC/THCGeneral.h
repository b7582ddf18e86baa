/* The state, its streams and allocators, and device blocks. */
#ifndef THC_GENERAL_INC
#define THC_GENERAL_INC

#include <pthread.h>

#include <TH/THAllocator.h>
#include <TH/THGeneral.h>

/* The CUDA toolkit's types if it is on the include path, and else stand-ins of the same layout.
 * Define THC_HAS_TOOLKIT as 0 or 1 to choose. */
#if !defined(THC_HAS_TOOLKIT) && defined(__has_include)
#if __has_include(<cuda_runtime.h>) && __has_include(<crt/host_config.h>)
#define THC_HAS_TOOLKIT 1
#endif
#endif
#ifndef THC_HAS_TOOLKIT
#define THC_HAS_TOOLKIT 0
#endif

#if THC_HAS_TOOLKIT
#include <cuda_runtime.h>
#else
typedef int cudaError_t;
typedef struct CUstream_st *cudaStream_t;
enum { cudaSuccess = 0, cudaErrorMemoryAllocation = 2, cudaErrorInitializationError = 3, cudaErrorInvalidDevicePointer = 17 };
#define cudaStreamDefault 0
#define cudaStreamNonBlocking 1
#endif

#define THC_EXTERNC TH_EXTERNC
#define THC_API TH_EXTERNC

typedef struct THCStream THCStream;
typedef struct THCState THCState;

/* realloc, emptyCache and cacheInfo may be NULL. The context is a storage's own, or else `state`. */
typedef struct _THCDeviceAllocator {
  cudaError_t (*malloc)(void *context, void **block, size_t size, cudaStream_t stream);
  cudaError_t (*realloc)(void *context, void **block, size_t old_size, size_t size, cudaStream_t stream);
  cudaError_t (*free)(void *context, void *block);
  cudaError_t (*emptyCache)(void *context);
  cudaError_t (*cacheInfo)(void *context, int device, size_t *cached, size_t *largest);
  void *state;
} THCDeviceAllocator;

/* These two are laid out as in cutorch. The members that serve its maths are reserved, and zero. */
typedef struct _THCCudaResourcesPerDevice {
  THCStream **streams; /* the default one, then numUserStreams more */
  void *reserved[5];
} THCCudaResourcesPerDevice;

struct THCState {
  void *reservedTables[2];
  THCCudaResourcesPerDevice *resourcesPerDevice;
  int numDevices;
  int numUserStreams;
  int reservedCounts[2];
  THAllocator *cudaHostAllocator;
  THAllocator *cudaUVAAllocator;
  THCDeviceAllocator *cudaDeviceAllocator;
  pthread_key_t reservedKeys[2];
  pthread_key_t *currentStreams;
  void *reservedPeers[2];
  THGCHandlerFunction cutorchGCFunction;
  void *cutorchGCData;
  ptrdiff_t heapSoftmax;
  ptrdiff_t heapDelta;
};

#include "declared/THCGeneral.h"

/* Calls the error handler unless the code is cudaSuccess. */
#define THCudaCheck(code) __THCudaCheck(code, __FILE__, __LINE__)
/* The same, but it only prints a line to stderr. */
#define THCudaCheckWarn(code) __THCudaCheckWarn(code, __FILE__, __LINE__)
#define THCAssertSameGPU(same) ((same) ? (void)0 : THError("arguments are located on different GPUs"))

#endif
