/* thalloc's cache of device memory, which is the default device allocator. */
#ifndef THC_DEVICE_ALLOCATOR_INC
#define THC_DEVICE_ALLOCATOR_INC

#include <stdint.h>

#include "THCStream.h"

THC_API THCDeviceAllocator *THCCachingAllocator_get(void);
THC_API void THCCachingAllocator_emptyCache(void);

/* The driver's allocation that holds `pointer`. `size` may be NULL. */
THC_API void *THCCachingAllocator_getBaseAllocation(void *pointer, size_t *size);

/* Keeps a block from reuse until `stream` has done all that it is given before the block is freed. */
THC_API void THCCachingAllocator_recordStream(void *pointer, THCStream *stream);

/* Bytes in live blocks, and bytes held from the driver. */
THC_API uint64_t THCCachingAllocator_currentMemoryAllocated(int device);
THC_API uint64_t THCCachingAllocator_maxMemoryAllocated(int device);
THC_API uint64_t THCCachingAllocator_currentMemoryCached(int device);
THC_API uint64_t THCCachingAllocator_maxMemoryCached(int device);

#if defined(__cplusplus) && __cplusplus >= 201103L
#include <mutex>

/* Held while memory goes back to the driver. */
THC_API std::mutex *THCCachingAllocator_getCudaFreeMutex(void);
#endif

#endif
