#include "report.h"

#include "../programs/plain_device.h"

static void do_nothing(void *unused) { (void)unused; }

CASE(stats_follow_the_heap) {
  WITH_ENV("THALLOC_CACHE=64M");
  void *first = th_alloc(8 * MIB), *small = th_alloc(100);
  size_t large = th_usable_size(first);
  th_free(first);
  th_free(th_alloc(8 * MIB));
  th_stats stats = heap_stats();
  CHECK_EQ(stats.live_bytes, th_usable_size(small));
  CHECK_BETWEEN(stats.peak_bytes, large + 100, large + 16 * KIB);
  CHECK_EQ(stats.cached_bytes, th_cached_bytes());
  CHECK_AT_LEAST(stats.cached_bytes, 8 * MIB);
  CHECK_EQ(stats.reserved_bytes, stats.live_bytes + stats.cached_bytes);
  CHECK_EQ(stats.allocations, 3);
  CHECK_EQ(stats.frees, 2);
  CHECK_EQ(stats.live_blocks, 1);
  CHECK_EQ(stats.cache_hits, 1);
  th_stats_reset_peaks();
  CHECK_EQ(heap_stats().peak_bytes, stats.live_bytes);
}

static void *make_tensors(void *unused) {
  for (int i = 0; i < 1000; i++) THFloatTensor_free(THFloatTensor_newWithSize2d(4, 4));
  return unused;
}

CASE(stats_keep_the_counts_of_ended_threads) {
  WITH_ENV("THALLOC_CACHE=64M");
  run_threads(4, make_tensors, NULL);
  th_stats stats = heap_stats();
  CHECK_EQ(stats.allocations, 4 * 1000 * 5);
  CHECK_EQ(stats.frees, stats.allocations);
  CHECK_BETWEEN(stats.cache_hits, stats.allocations - 100, stats.allocations - 1);
}

CASE(stats_count_one_block_for_an_empty_tensor) {
  THFloatTensor_free(THFloatTensor_newWithSize1d(4));
  THFloatTensor_free(THFloatTensor_new());
  CHECK_EQ(heap_stats().allocations, 5 + 1);
  CHECK_EQ(heap_stats().frees, 5 + 1);
}

CASE(stats_count_a_failure_once_and_each_gc_call) {
  th_set_limit(MIB);
  th_set_gc_handler(do_nothing, NULL);
  CHECK(!th_alloc(2 * MIB));
  CHECK(!th_realloc(th_alloc(10), 2 * MIB));
  CHECK_EQ(heap_stats().failures, 2);
  CHECK_EQ(heap_stats().gc_calls, 2);
}

CASE(stats_cover_each_pool) {
  th_pool *pool;
  th_tensor *busy, *idle, *refused;
  th_pool_options options = {.size = sizeof options, .cap = MIB};
  CHECK_OK(th_pool_new("frames", TH_MEMORY_HOST, &options, &pool));
  CHECK_OK(th_pool_acquire(pool, TH_DTYPE_BYTE, 1, (int64_t[]){4096}, &busy));
  for (int i = 0; i < 3; i++) {
    CHECK_OK(th_pool_acquire(pool, TH_DTYPE_BYTE, 1, (int64_t[]){8192}, &idle));
    CHECK_OK(th_pool_release(pool, idle));
  }
  th_stats stats = stats_of(TH_STATS_POOL, "frames");
  CHECK_EQ(stats.live_bytes, 4096);
  CHECK_EQ(stats.cached_bytes, 8192);
  CHECK_EQ(stats.allocations, 4);
  CHECK_EQ(stats.cache_hits, 2);
  th_set_gc_handler(do_nothing, NULL);
  CHECK_STATUS(th_pool_acquire(pool, TH_DTYPE_BYTE, 1, (int64_t[]){2 * MIB}, &refused), TH_ERR_NO_MEMORY);
  CHECK_EQ(stats_of(TH_STATS_POOL, "frames").failures, 1);
  CHECK_EQ(stats_of(TH_STATS_POOL, "frames").gc_calls, 1);
  CHECK_EQ(heap_stats().failures, 0);
}

CASE(stats_cover_each_kind_of_mapping) {
  th_storage *shared;
  CHECK_OK(th_shared_storage_new(TH_DTYPE_BYTE, MIB, &shared));
  CHECK_BETWEEN(stats_of(TH_STATS_MAPPING, "anonymous").live_bytes, MIB, MIB + 64 * KIB);
  CHECK_EQ(stats_of(TH_STATS_MAPPING, "file").allocations, 0);
  CHECK_OK(th_storage_release(shared));
  CHECK_AT_LEAST(stats_of(TH_STATS_MAPPING, "anonymous").peak_bytes, MIB);
  th_stats_reset_peaks();
  CHECK_EQ(stats_of(TH_STATS_MAPPING, "anonymous").peak_bytes, 0);
}

CASE(stats_cover_each_device) {
  th_memory device = plain_device();
  void *block;
  for (int i = 0; i < 2; i++) CHECK_OK(th_device_alloc(device, 1000, &block));
  CHECK_OK(th_device_free(device, block));
  th_stats stats = stats_of(TH_STATS_DEVICE, "custom device 0");
  CHECK_EQ(stats.memory, device);
  CHECK_EQ(stats.live_bytes, 1024);
  CHECK_EQ(stats.peak_bytes, 2048);
  CHECK_AT_LEAST(stats.cached_bytes, 1024);
  CHECK_EQ(stats.cache_hits, 1);
  th_set_gc_handler(do_nothing, NULL);
  CHECK_STATUS(th_device_alloc(device, GIB, &block), TH_ERR_NO_MEMORY);
  th_stats_reset_peaks();
  stats = stats_of(TH_STATS_DEVICE, "custom device 0");
  CHECK_EQ(stats.gc_calls, 1);
  CHECK_AT_LEAST(stats.failures, 1);
  CHECK_EQ(stats.peak_bytes, 1024);
}

CASE(stats_struct_carries_its_size) {
  struct {
    th_stats known;
    long later;
  } longer = {.known.size = sizeof longer, .later = 7};
  CHECK_OK(th_stats_get(0, &longer.known));
  CHECK_EQ(longer.known.size, sizeof(th_stats));
  CHECK_EQ(longer.later, 7);
  CHECK_FAILS(th_stats_get(0, &(th_stats){.size = 0}), TH_ERR_INVALID, "size");
  CHECK_FAILS(th_stats_get(0, NULL), TH_ERR_INVALID, "NULL");
  CHECK_FAILS(th_stats_get(SIZE_MAX, &longer.known), TH_ERR_OUT_OF_RANGE, "no source");
}

CASE(stats_as_text_fill_a_buffer_as_snprintf_does) {
  char text[4096], few[9] = "xxxxxxxx";
  CHECK(th_alloc(1));
  THHeapUpdate(3 * MIB); /* which no malloc rounds up */
  size_t length = th_stats_text(text, sizeof text);
  CHECK_EQ(length, strlen(text));
  CHECK_CONTAINS(text, "3.0 MiB");
  CHECK_EQ(th_stats_text(NULL, 0), length);
  CHECK_EQ(th_stats_json(few, 6), th_stats_json(text, sizeof text));
  CHECK(!memcmp(few, "{\"ver\0xx", 8));
  CHECK_CONTAINS(text, "\"allocations\": 1,");
}
