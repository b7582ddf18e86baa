/* Which buffer serves which tensor. */
#include "pools.h"

/* Acquires and releases a tensor, and says where it was. */
static void *visit(th_pool *pool, int64_t bytes) {
  th_tensor *tensor = acquire(pool, bytes);
  void *data = th_tensor_data(tensor);
  CHECK_OK(th_pool_release(pool, tensor));
  return data;
}

CASE(pool_tensors_have_the_type_and_shape_asked_for) {
  th_pool *pool = POOL();
  int64_t sizes[TH_MAX_DIMS] = {3, 5, 2};
  for (int dim = 3; dim < TH_MAX_DIMS; dim++) sizes[dim] = 1;
  for (int round = 0; round < 200; round++) {
    th_tensor *tensor;
    int dims = (int[]){3, 1, 2, 7, 4, TH_MAX_DIMS, 5}[round % 7];
    CHECK_OK(th_pool_acquire(pool, round % 8, dims, sizes, &tensor));
    CHECK_EQ(th_tensor_dtype(tensor), round % 8);
    CHECK_EQ(th_tensor_dims(tensor), dims);
    CHECK(!memcmp(th_tensor_sizes(tensor), sizes, dims * sizeof *sizes));
    CHECK(th_tensor_is_contiguous(tensor) && th_tensor_offset(tensor) == 0);
    CHECK_OK(th_tensor_fill(tensor, 1));
    CHECK_OK(th_pool_release(pool, tensor));
  }
}

CASE(pool_lends_empty_tensors) {
  th_pool *pool = POOL();
  visit(pool, 100);
  th_tensor *empty = acquire(pool, 0);
  CHECK_EQ(th_tensor_count(empty), 0);
  CHECK_EQ(pool_stats(pool).busy_bytes, 0);
  CHECK_OK(th_tensor_resize(empty, SIZES(100)));
  CHECK_EQ(pool_stats(pool).busy_bytes, 128);
}

CASE(pool_by_size_takes_the_smallest_that_fits) {
  th_pool *pool = POOL();
  int64_t sizes[] = {512, 4096, 1024, 8 * MIB, 2 * MIB, 4 * MIB};
  void *data[COUNT_OF(sizes)];
  for (size_t i = 0; i < COUNT_OF(sizes); i++) data[i] = th_tensor_data(acquire(pool, sizes[i]));
  CHECK_OK(th_pool_reset(pool, true));
  CHECK(th_tensor_data(acquire(pool, 600)) == data[2]);
  CHECK(th_tensor_data(acquire(pool, 600)) == data[1]);
  CHECK(th_tensor_data(acquire(pool, 2 * MIB + 1)) == data[5]);
  CHECK_EQ(pool_stats(pool).allocations, 6);
  acquire(pool, 600); /* a large buffer never serves a small tensor */
  CHECK_EQ(pool_stats(pool).allocations, 7);
}

CASE(pool_by_shape_reuses_only_exact_buffers) {
  th_pool *pool = POOL(.policy = TH_POOL_BY_SHAPE);
  void *data = visit(pool, 1000);
  CHECK(visit(pool, 999) != data);
  CHECK(visit(pool, 1000) == data);
  CHECK_EQ(pool_stats(pool).idle_bytes, 1999);
}

CASE(pool_rounds_up_only_below_its_threshold) {
  th_pool *pool = POOL(.threshold = 4096);
  acquire(pool, 3100);
  CHECK_EQ(pool_stats(pool).busy_bytes, 3584);
  acquire(pool, 4097);
  CHECK_EQ(pool_stats(pool).busy_bytes, 3584 + 4097);
}

CASE(pool_can_leave_large_buffers_unpooled) {
  size_t before = th_heap_bytes();
  th_pool *pool = POOL(.threshold = 4096, .flags = TH_POOL_NO_LARGE);
  visit(pool, 4096);
  visit(pool, MIB);
  CHECK_EQ(pool_stats(pool).idle_bytes, 4096);
  CHECK_AT_MOST(th_heap_bytes(), before + 8 * KIB);
}

CASE(pool_can_refuse_a_loose_fit) {
  th_pool *pool = POOL(.loosest_fit = 2);
  void *data = visit(pool, 8 * MIB);
  CHECK(visit(pool, 4 * MIB) == data);
  CHECK(visit(pool, 4 * MIB - 1) != data);
}

CASE(pool_peak_over_growing_inputs_is_the_largest) {
  th_pool *pool = POOL();
  for (int64_t size = 2; size <= 40; size++) visit(pool, size * MIB);
  CHECK_EQ(pool_stats(pool).peak_bytes, 40 * MIB);
}

CASE(pool_aligns_as_asked) {
  th_pool *pool = POOL(.alignment = 4096);
  for (int64_t bytes = 1; bytes < 4 * MIB; bytes *= 3)
    CHECK_EQ((uintptr_t)th_tensor_data(acquire(pool, bytes)) % 4096, 0);
}

CASE(pool_cap_evicts_idle_buffers_and_then_refuses) {
  th_pool *pool = POOL(.cap = 1000);
  th_tensor *kept = NULL, *first = acquire(pool, 512);
  visit(pool, 256);
  CHECK_FAILS(th_pool_acquire(pool, TH_DTYPE_BYTE, SIZES(489), &kept), TH_ERR_NO_MEMORY,
              "489 bytes with 512 busy in the pool \"test\", and its cap is 1000");
  CHECK(!kept && pool_stats(pool).idle_bytes == 256);
  acquire(pool, 488); /* its class would not fit, but it does */
  CHECK(pool_stats(pool).evictions == 1 && pool_stats(pool).peak_bytes == 1000);
  CHECK_OK(th_pool_release(pool, first));
}

CASE(pool_cap_spares_the_sizes_in_use) {
  th_pool *pool = POOL(.policy = TH_POOL_BY_SHAPE, .cap = 20000);
  for (int round = 0; round < 1000; round++) {
    visit(pool, 5000);
    visit(pool, 1000 + round);
  }
  CHECK_BETWEEN(pool_stats(pool).allocations, 1001, 1020);
}

CASE(pool_frees_idle_buffers_when_memory_runs_out) {
  th_pool *pool = POOL(.policy = TH_POOL_BY_SHAPE);
  th_set_limit(10 * MIB);
  visit(pool, 6 * MIB);
  visit(pool, 7 * MIB);
  th_tensor *tensor;
  CHECK_FAILS(th_pool_acquire(pool, TH_DTYPE_BYTE, SIZES(11 * MIB), &tensor), TH_ERR_NO_MEMORY,
              "limit");
  CHECK_EQ(pool_stats(pool).busy_bytes, 0);
}

static void reset_pool(void *pool) { th_pool_reset(pool, true); }

static void destroy_pool(void *pool) { th_pool_destroy(pool); }

CASE(pool_may_be_reset_or_destroyed_by_the_gc_hook) {
  size_t before = th_heap_bytes();
  th_pool *pool = POOL();
  th_set_limit(10 * MIB);
  void *data = th_tensor_data(acquire(pool, 6 * MIB));
  th_set_gc_handler(reset_pool, pool);
  CHECK(th_tensor_data(acquire(pool, 6 * MIB)) == data);
  th_set_gc_handler(destroy_pool, pool);
  th_tensor *tensor;
  CHECK_STATUS(th_pool_acquire(pool, TH_DTYPE_BYTE, SIZES(6 * MIB), &tensor), TH_ERR_BAD_HANDLE);
  CHECK_EQ(th_heap_bytes(), before);
}

CASE(pool_keeps_100000_busy_tensors_of_distinct_sizes) {
  static th_tensor *tensors[100000];
  const size_t count = shrunk(COUNT_OF(tensors));
  th_pool *pool = POOL(.threshold = 1);
  for (size_t i = 0; i < count; i++) tensors[i] = acquire(pool, 2 + i % 2000);
  for (size_t i = 0; i < count; i++) CHECK_OK(th_pool_release(pool, tensors[i * 7919 % count]));
  for (size_t i = 0; i < count; i++) acquire(pool, 2 + i % 2000);
  CHECK(pool_stats(pool).allocations == count && pool_stats(pool).busy_tensors == count);
}
