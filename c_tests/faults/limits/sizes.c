/* A refusal is quick if it touches no memory, which is counted in page faults and not timed. */
#include "tensors/fixtures.h"

#include "trap.h"

#include <TH/TH.h>

#define BYTE TH_DTYPE_BYTE

static const int64_t beyond_memory[] = {1L << 50, 1L << 56, (1L << 56) + 1, INT64_MAX - 4096, INT64_MAX};

static void check_refusal(th_status status, const char *call) {
  if (status != TH_ERR_NO_MEMORY && status != TH_ERR_OVERFLOW && status != TH_ERR_NO_SPACE)
    fail("%s gave %s: %s", call, th_status_name(status), th_last_error());
}
#define REFUSED(call) check_refusal(call, PLACE #call)

static void ask_too_much_of(th_memory memory) {
  th_tensor *small, *tensor;
  th_storage *held, *storage;
  th_buffer *buffer;
  th_scratch *pad;
  th_pool *pool;
  CHECK_OK(th_tensor_new(BYTE, 1, (int64_t[]){1}, memory, &small));
  CHECK_OK(th_tensor_storage(small, &held));
  CHECK_OK(th_buffer_new(memory, 0, &buffer));
  CHECK_OK(th_scratch_new(memory, &pad));
  CHECK_OK(th_pool_new("limits", memory, NULL, &pool));
  long faults = page_faults();
  for (const int64_t *size = beyond_memory; size < beyond_memory + COUNT_OF(beyond_memory); size++) {
    th_tensor *repeated;
    th_sparse *sparse;
    REFUSED(th_storage_new(BYTE, *size, memory, &storage));
    REFUSED(th_storage_resize(held, *size));
    REFUSED(th_tensor_new(BYTE, 1, size, memory, &tensor));
    REFUSED(th_tensor_resize(small, 1, size));
    REFUSED(th_pool_acquire(pool, BYTE, 1, size, &tensor));
    REFUSED(th_buffer_resize(buffer, (size_t)*size));
    REFUSED(th_scratch_reserve(pad, (size_t)*size));
    CHECK(!th_scratch_take(pad, (size_t)*size, 0));
    CHECK_OK(th_tensor_expand(small, 1, size, &repeated));
    REFUSED(th_tensor_clone(repeated, &tensor));
    REFUSED(th_sparse_from_dense(repeated, 1, &sparse));
    CHECK_OK(th_sparse_new(BYTE, 1, 1, size, memory, &sparse));
    REFUSED(th_sparse_to_dense(sparse, &tensor));
  }
  REFUSED(th_buffer_resize(buffer, SIZE_MAX));
  REFUSED(th_scratch_reserve(pad, SIZE_MAX));
  CHECK_AT_MOST(page_faults() - faults, 1000);
  CHECK_EQ(th_storage_count(held), 1);
  CHECK_OK(th_tensor_fill(small, 1));
}

CASE(limits_size_on_the_host) { ask_too_much_of(TH_MEMORY_HOST); }
CASE(limits_size_of_pinned_memory) { ask_too_much_of(TH_MEMORY_PINNED); }
CASE(limits_size_on_cuda) { ask_too_much_of(TH_MEMORY_CUDA); }
CASE(limits_size_on_a_custom_device) { ask_too_much_of(register_mock(COMPLETE, mock_ops(COMPLETE))->memory); }

CASE(limits_size_of_blocks_files_and_shared_memory) {
  th_storage *storage;
  th_shared_pool *pool;
  void *block = th_alloc(1);
  CHECK_OK(th_shared_pool_new(NULL, &pool));
  install_trap(fail_on_stray_error);
  long faults = page_faults();
  for (const int64_t *size = beyond_memory; size < beyond_memory + COUNT_OF(beyond_memory); size++) {
    CHECK(!th_alloc((size_t)*size) && !th_alloc_zeroed((size_t)*size) && !th_realloc(block, (size_t)*size));
    CHECK(!th_alloc_aligned((size_t)*size, 4096));
    CHECK_ERROR("not enough memory", THAlloc(*size));
    CHECK_REJECTED(THByteTensor_newWithSize1d(*size));
    REFUSED(th_shared_storage_new(BYTE, *size, &storage));
    REFUSED(th_shared_pool_storage_new(pool, BYTE, *size, &storage));
    CHECK(th_map_file(file_name, BYTE, TH_MAP_SHARED | TH_MAP_CREATE, 0, (uint64_t)*size, &storage));
    CHECK(access(file_name, F_OK));
  }
  CHECK(!th_alloc(SIZE_MAX) && !th_realloc(block, SIZE_MAX) && !th_alloc_aligned(1, 1UL << 63));
  CHECK_AT_MOST(page_faults() - faults, 1000);
}

CASE(limits_counts_of_elements_and_bytes_fit_63_bits) {
  th_tensor *one, *made;
  th_storage *storage;
  CHECK_OK(th_tensor_new(BYTE, 1, (int64_t[]){1}, TH_MEMORY_HOST, &one));
  CHECK_OK(th_tensor_expand(one, 2, (int64_t[]){7, INT64_MAX / 7}, &made));
  CHECK_EQ(th_tensor_count(made), INT64_MAX);
  CHECK_FAILS(th_tensor_expand(one, 2, (int64_t[]){1L << 32, 1L << 31}, &made), TH_ERR_OVERFLOW, "overflow");
  CHECK_FAILS(th_storage_new(TH_DTYPE_DOUBLE, 1L << 60, TH_MEMORY_HOST, &storage), TH_ERR_OVERFLOW, "overflow");
  install_trap(fail_on_stray_error);
  CHECK_ERROR("overflow", THByteTensor_newWithSize2d(1L << 32, 1L << 32));
  CHECK_ERROR("overflow", THDoubleStorage_newWithSize(1L << 61));
}
