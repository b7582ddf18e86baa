/* The part of cutorch's ABI that the preload library replaces. */
#ifndef THC_H
#define THC_H

#include <stddef.h>

typedef struct {
  void *stream;
  int device, refcount;
} THCStream;

typedef struct {
  int (*malloc)(void *state, void **block, size_t bytes, void *stream);
  void *realloc;
  int (*free)(void *state, void *block);
  int (*emptyCache)(void *state);
  int (*cacheInfo)(void *state, int device, size_t *cached, size_t *largest);
  void *state;
} THCDeviceAllocator;

typedef struct {
  void *(*malloc)(void *context, ptrdiff_t bytes);
  void *realloc;
  void (*free)(void *context, void *block);
} HostAllocator;

THCDeviceAllocator *THCCachingAllocator_get(void);
void *THCCachingAllocator_getBaseAllocation(void *block, size_t *bytes);
void THCCachingAllocator_recordStream(void *block, THCStream *stream);
void *THCCachingAllocator_getCudaFreeMutex(void);
extern HostAllocator THCCachingHostAllocator;
int THCCachingHostAllocator_recordEvent(void *block, THCStream *stream);
void THCCachingHostAllocator_emptyCache(void);

#endif
