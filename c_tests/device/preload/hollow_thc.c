/* A libTHC whose allocators do not work, so that the cases pass only if all are replaced. */
#include "thc.h"

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

HostAllocator THCCachingHostAllocator;
THCDeviceAllocator *THCCachingAllocator_get(void) { abort(); }
void *THCCachingAllocator_getBaseAllocation(void *block, size_t *bytes) { abort(); }
void THCCachingAllocator_recordStream(void *block, THCStream *stream) { abort(); }
void *THCCachingAllocator_getCudaFreeMutex(void) { abort(); }
int THCCachingHostAllocator_recordEvent(void *block, THCStream *stream) { abort(); }
void THCCachingHostAllocator_emptyCache(void) { abort(); }
