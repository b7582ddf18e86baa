/* Pinned memory whose free does not wait. */
#ifndef THC_CACHING_HOST_ALLOCATOR_INC
#define THC_CACHING_HOST_ALLOCATOR_INC

#include "THCStream.h"

THC_API THAllocator THCCachingHostAllocator;
THC_API void THCCachingHostAllocator_emptyCache(void);

/* Call this for a copy that you queue yourself, so that the block is not reused before it ends. */
THC_API cudaError_t THCCachingHostAllocator_recordEvent(void *pointer, THCStream *stream);

#endif
