/* Every part on memory that the host cannot address: a custom device whose buffers are opaque. */
#include "pools.h"

static long live_buffers;

static th_status allocate(void *context, size_t bytes, void **buffer) {
  (void)context, live_buffers++;
  return (*buffer = malloc(bytes)) ? TH_OK : TH_ERR_NO_MEMORY;
}

static void release(void *context, void *buffer, size_t bytes) {
  (void)context, (void)bytes, live_buffers--;
  free(buffer);
}

static th_status put(void *context, void *to, size_t offset, const void *host, size_t bytes) {
  return (void)context, memcpy((char *)to + offset, host, bytes), TH_OK;
}

static th_status get(void *context, void *host, void *from, size_t offset, size_t bytes) {
  return (void)context, memcpy(host, (char *)from + offset, bytes), TH_OK;
}

static th_memory new_device(void) {
  th_device_ops ops = {sizeof ops, .allocate = allocate, .release = release,
                       .write = put, .read = get};
  th_memory memory;
  CHECK_OK(th_device_register(&ops, NULL, &memory));
  return memory;
}

static char *on_device(th_memory memory, void *address) {
  void *buffer;
  size_t offset;
  CHECK_OK(th_device_locate(memory, address, &buffer, &offset));
  return (char *)buffer + offset;
}

static void check_all_returned(th_memory memory) {
  size_t released;
  CHECK_AT_LEAST(live_buffers, 1);
  CHECK_OK(th_device_trim(memory, &released));
  CHECK_EQ(live_buffers, 0);
}

CASE(pool_works_on_a_custom_device) {
  th_memory memory = new_device();
  th_pool *pool = new_pool(memory, (th_pool_options){.size = sizeof(th_pool_options)});
  th_tensor *tensor = acquire(pool, 1000), *outside;
  CHECK_EQ(th_tensor_memory(tensor), memory);
  CHECK_OK(th_tensor_fill(tensor, 4));
  CHECK_OK(th_tensor_resize(tensor, SIZES(5000)));
  CHECK(is_all(on_device(memory, th_tensor_data(tensor)), 1000, 4));
  CHECK_FAILS(th_pool_adopt(pool, new_tensor(1)), TH_ERR_MISMATCH, "host memory");
  CHECK_OK(th_tensor_new(TH_DTYPE_BYTE, SIZES(100), memory, &outside));
  CHECK_OK(th_tensor_resize_discard(outside, SIZES(9000)));
  void *data = th_tensor_data(outside);
  CHECK_OK(th_pool_adopt(pool, outside));
  CHECK_OK(th_pool_reset(pool, true));
  CHECK(th_tensor_data(acquire(pool, 9000)) == data);
  CHECK_OK(th_pool_destroy(pool));
  check_all_returned(memory);
}

CASE(buffer_and_scratch_work_on_a_custom_device) {
  th_memory memory = new_device();
  th_buffer *buffer;
  th_scratch *scratch;
  CHECK_OK(th_buffer_new(memory, 0, &buffer));
  CHECK_OK(th_buffer_resize(buffer, 1000));
  memset(on_device(memory, th_buffer_data(buffer)), 6, 1000);
  CHECK_OK(th_buffer_resize(buffer, 4 * MIB));
  CHECK_OK(th_scratch_new(memory, &scratch));
  for (int run = 0; run < 2; run++) {
    char *first = on_device(memory, th_scratch_take(scratch, 3000, 0));
    memset(first, 1, 3000);
    memset(on_device(memory, th_scratch_take(scratch, 3000, 0)), 2, 3000);
    CHECK(is_all(first, 3000, 1));
    CHECK_OK(th_scratch_reset(scratch));
  }
  CHECK(is_all(on_device(memory, th_buffer_data(buffer)), 1000, 6));
  CHECK_OK(th_buffer_destroy(buffer));
  CHECK_OK(th_scratch_destroy(scratch));
  check_all_returned(memory);
}
