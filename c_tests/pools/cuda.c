/* Every part on each kind of CUDA memory. */
#include "cases/pools.h"

static double element(th_tensor *tensor, int64_t index) {
  double value;
  CHECK_OK(th_tensor_get(tensor, 1, &index, &value));
  return value;
}

static th_tensor *over(void *data, int64_t bytes, th_memory memory) {
  th_tensor *tensor;
  CHECK_OK(th_tensor_borrow(TH_DTYPE_BYTE, data, 1, &bytes, NULL, memory, TH_READ_WRITE, &tensor));
  return tensor;
}

static void use_every_part(th_memory memory) {
  th_scope *scope = open_scope(0);
  th_pool *pool = new_pool(memory, (th_pool_options){.size = sizeof(th_pool_options)});
  th_buffer *buffer;
  th_scratch *scratch;
  CHECK_OK(th_buffer_new(memory, 4096, &buffer));
  CHECK_OK(th_scratch_new(memory, &scratch));
  CHECK_OK(th_scope_add(scope, pool) | th_scope_add(scope, buffer) | th_scope_add(scope, scratch));

  th_tensor *tensor = acquire(pool, 1000);
  CHECK_EQ(th_tensor_memory(tensor), memory);
  CHECK_OK(th_tensor_fill(tensor, 4));
  CHECK_OK(th_tensor_resize(tensor, SIZES(3 * MIB)));
  CHECK_OK(th_buffer_resize(buffer, 1000));
  CHECK_OK(th_tensor_fill(over(th_buffer_data(buffer), 1000, memory), 5));
  CHECK_OK(th_buffer_resize(buffer, 3 * MIB));
  th_tensor *piece = over(th_scratch_take(scratch, 5000, 0), 5000, memory);
  CHECK_OK(th_tensor_fill(piece, 6));
  CHECK_OK(th_tensor_fill(over(th_scratch_take(scratch, 5000, 0), 5000, memory), 7));
  CHECK(element(tensor, 999) == 4 && element(piece, 4999) == 6);
  CHECK(element(over(th_buffer_data(buffer), 1000, memory), 999) == 5);

  th_device_stats stats = {.size = sizeof stats};
  CHECK_OK(th_cuda_stats(memory, &stats));
  CHECK_AT_LEAST(stats.allocated, 6 * MIB);
  CHECK_OK(th_scope_close(scope));
  CHECK_OK(th_cuda_stats(memory, &stats));
  CHECK_EQ(stats.live_blocks, 0);
}

CASE(every_part_works_in_pinned_memory) { use_every_part(TH_MEMORY_PINNED); }

CASE(every_part_works_in_managed_memory) { use_every_part(TH_MEMORY_MANAGED); }

CASE(every_part_works_in_cuda_memory) { use_every_part(TH_MEMORY_CUDA); }
