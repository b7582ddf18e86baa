/* A program that links a libTHC, with thalloc's caching allocators preloaded over it. */
#include "device.h"
#include "thc.h"
#include "trap.h"

#include <TH/TH.h>
#include <pthread.h>

enum { OUT_OF_MEMORY = 2, INVALID_DEVICE_POINTER = 17 };

static THCDeviceAllocator *allocator;

void before_each_case(void) { allocator = THCCachingAllocator_get(); }

static char *thc_malloc(size_t bytes, void *stream) {
  void *block;
  CHECK_EQ(allocator->malloc(allocator->state, &block, bytes, stream), 0);
  return present(block);
}

static int thc_free(void *block) { return allocator->free(allocator->state, block); }

static THCStream *new_thc_stream(void) {
  THCStream *stream = malloc(sizeof *stream);
  *stream = (THCStream){new_stream(), .refcount = 1};
  return stream;
}

CASE(preload_uses_thallocs_cache_on_the_current_device) {
  need_two_devices();
  use_device(1);
  char *block = thc_malloc(1000, NULL);
  CHECK_EQ(stats_of(DEVICE_1).requested, 1000);
  use_device(0);
  CHECK_EQ(thc_free(block), 0);
  CHECK_EQ(thc_free(NULL), 0);
  CHECK_EQ(thc_free(block), INVALID_DEVICE_POINTER);
  size_t cached = 5, largest = 0;
  CHECK_EQ(allocator->cacheInfo(allocator->state, 1, &cached, &largest), 0);
  CHECK(cached == 5 + 2 * MIB && largest == 2 * MIB);
  CHECK_EQ(allocator->emptyCache(allocator->state), 0);
  CHECK_EQ(stats_of(DEVICE_1).reserved, 0);
  CHECK(!allocator->realloc);
}

CASE(preload_blocks_can_be_shared_by_their_base) {
  use_device(0);
  char *first = thc_malloc(0, NULL), *second = thc_malloc(1000, NULL);
  size_t bytes;
  CUipcMemHandle handle;
  CHECK(THCCachingAllocator_getBaseAllocation(second, &bytes) == first);
  CHECK_EQ(bytes, 2 * MIB);
  CU(cuIpcGetMemHandle(&handle, (CUdeviceptr)first));
}

CASE(preload_maps_memory_only_on_request) {
  WITH_ENV("THALLOC_CUDA_VMM=1");
  th_cuda_block_info info = {.size = sizeof info};
  CHECK_OK(th_cuda_block_find(thc_malloc(1000, NULL), &info));
  CHECK(info.mapped);
}

CASE(preload_reports_a_lack_of_memory_as_cuda_does) {
  shrink_device(8 * MIB);
  void *block;
  CHECK_EQ(allocator->malloc(allocator->state, &block, 9 * MIB, NULL), OUT_OF_MEMORY);
  CHECK_MESSAGE("asked for 9437184 bytes");
}

CASE(preload_keeps_a_recorded_stream_until_the_block_is_freed) {
  use_device(0);
  THCStream *stream = new_thc_stream();
  char *block = thc_malloc(2 * MIB, NULL);
  for (int i = 0; i < 2; i++) THCCachingAllocator_recordStream(block, stream);
  delay(stream->stream);
  queue_fill(block, 1, 1, stream->stream);
  CHECK_EQ(--stream->refcount, 1);
  CHECK_EQ(thc_free(block), 0);
  if (on_standin()) CHECK_EQ(standin_calls_to("cuStreamDestroy"), 1);
  CHECK(thc_malloc(2 * MIB, NULL) != block);
  CU(cuCtxSynchronize());
  CHECK(thc_malloc(2 * MIB, NULL) == block);
  check_driver_was_not_misused();
}

CASE(preload_pinned_memory_waits_for_its_recorded_event) {
  use_device(0);
  THCStream *stream = new_thc_stream();
  char *target = thc_malloc(4, stream->stream), *source = THCCachingHostAllocator.malloc(NULL, 2 * MIB), plain[4];
  memset(source, 1, 4);
  delay(stream->stream);
  queue_copy(target, source, 4, stream->stream);
  CHECK_EQ(THCCachingHostAllocator_recordEvent(source, stream), 0);
  CHECK_EQ(THCCachingHostAllocator_recordEvent(plain, stream), 0);
  THCCachingHostAllocator.free(NULL, source);
  CHECK_EQ(stream->refcount, 1);
  memset(THCCachingHostAllocator.malloc(NULL, 2 * MIB), 2, 4);
  CHECK_EQ(read_word(target, stream->stream), 0x01010101);
  THCCachingHostAllocator_emptyCache();
  CHECK_EQ(stats_of(TH_MEMORY_PINNED).reserved, 2 * MIB);
}

CASE(preload_errors_reach_ths_handler) {
  THCStream legacy = {0};
  install_trap(fail_on_stray_error);
  CHECK_ERROR("invalid device pointer", THCCachingAllocator_getBaseAllocation(&legacy, NULL));
  CHECK_ERROR("invalid device pointer", THCCachingAllocator_recordStream(&legacy, &legacy));
  CHECK_ERROR("cannot allocate pinned memory", THCCachingHostAllocator.malloc(NULL, 1L << 50));
  CHECK(!THCCachingHostAllocator.malloc(NULL, 0));
}

static void *empty_the_cache(void *unused) {
  CHECK_EQ(allocator->emptyCache(allocator->state), 0);
  return unused;
}

CASE(preload_frees_nothing_while_the_free_mutex_is_held) {
  need_standin();
  pthread_t thread;
  CHECK_EQ(thc_free(thc_malloc(100, NULL)), 0);
  pthread_mutex_lock(THCCachingAllocator_getCudaFreeMutex());
  CHECK(!pthread_create(&thread, NULL, empty_the_cache, NULL));
  while (!standin_calls_to("cuEventSynchronize")) usleep(1000);
  usleep(50 * 1000);
  CHECK_EQ(standin_used_bytes(0), 2 * MIB);
  pthread_mutex_unlock(THCCachingAllocator_getCudaFreeMutex());
  pthread_join(thread, NULL);
  CHECK_EQ(standin_used_bytes(0), 0);
}
