/* Custom devices: registration, the cache, and callbacks that fail or call back. */
#include "fixtures.h"

static void *block_on(mock *device, size_t bytes) {
  void *block;
  CHECK_OK(th_device_alloc(device->memory, bytes, &block));
  return block;
}

static th_device_stats custom_stats(mock *device) {
  th_device_stats stats = {.size = sizeof stats};
  CHECK_OK(th_device_get_stats(device->memory, &stats));
  return stats;
}

CASE(custom_registration_refuses_a_bad_table) {
  th_memory memory = 0;
  th_device_ops ops[5];
  static const char *const reasons[] = {"size", "read is NULL", "alignment 24", "alignment 4", "flags 0x2"};
  for (size_t at = 0; at < COUNT_OF(ops); at++) ops[at] = mock_ops(MINIMAL);
  ops[0].size = 8, ops[1].read = NULL, ops[2].alignment = 24, ops[3].alignment = 4, ops[4].flags = 2;
  for (size_t at = 0; at < COUNT_OF(ops); at++)
    CHECK_FAILS(th_device_register(&ops[at], NULL, &memory), TH_ERR_INVALID, reasons[at]);
  CHECK_FAILS(th_device_register(NULL, NULL, &memory), TH_ERR_INVALID, "ops is NULL");
  CHECK_EQ(memory, 0);
  CHECK_FAILS(th_device_synchronize(TH_MEMORY_CUSTOM), TH_ERR_NO_DEVICE, "not been registered");
  CHECK_FAILS(th_device_trim(TH_MEMORY_HOST, NULL), TH_ERR_INVALID, "not a custom device");
}

CASE(custom_small_blocks_share_a_buffer_and_a_warm_loop_makes_no_callback) {
  th_device_ops ops = mock_ops(COMPLETE);
  ops.alignment = 1024;
  mock *device = register_mock(COMPLETE, ops);
  for (int round = 0; round < 10; round++) {
    void *blocks[100], *buffer;
    size_t offset;
    for (size_t at = 0; at < COUNT_OF(blocks); at++) {
      blocks[at] = block_on(device, 100 + 50 * at);
      CHECK_OK(th_device_locate(device->memory, blocks[at], &buffer, &offset));
      CHECK_EQ(offset % 1024, 0);
    }
    for (size_t at = 0; at < COUNT_OF(blocks); at++) CHECK_OK(th_device_free(device->memory, blocks[at]));
  }
  th_device_stats stats = custom_stats(device);
  CHECK(device->calls == 1 && stats.misses == 1 && stats.allocations == 1000 && stats.peak_requested == 257500);
  size_t released;
  CHECK_OK(th_device_trim(device->memory, &released));
  CHECK(released == stats.reserved && device->buffers == 0);
  CHECK_OK(th_device_reset_peaks(device->memory));
  CHECK_EQ(custom_stats(device).peak_reserved, 0);
}

CASE(custom_whole_buffers_have_offset_zero_and_are_reused) {
  th_device_ops ops = mock_ops(MINIMAL);
  ops.flags = TH_DEVICE_WHOLE_BUFFERS;
  mock *device = register_mock(MINIMAL, ops);
  th_tensor *first = counting(device->memory, DIMS(100)), *second = counting(device->memory, DIMS(100));
  void *buffer;
  size_t offset;
  CHECK_OK(th_device_locate(device->memory, th_tensor_data(second), &buffer, &offset));
  CHECK(offset == 0 && ((float *)mock_bytes(buffer))[99] == 99);
  release(first);
  counting(device->memory, DIMS(90));
  CHECK_EQ(device->allocations, 2);
}

static mock *full;

static void free_garbage(void *block) { CHECK_OK(th_device_free(full->memory, block)); }

CASE(custom_device_that_is_full_gets_its_cache_back_then_the_gc_hook) {
  void *block;
  full = new_mock(COMPLETE);
  full->capacity = 21 * MIB;
  for (int count = 0; count < 2; count++) CHECK_OK(th_device_free(full->memory, block_on(full, (5 + 3 * count) * MIB)));
  th_set_gc_handler(free_garbage, block_on(full, 20 * MIB + 1));
  block_on(full, 21 * MIB);
  th_set_gc_handler(NULL, NULL);
  CHECK_FAILS(th_device_alloc(full->memory, 1000, &block), TH_ERR_NO_MEMORY, "asked for 1000 bytes, with 22020096 live");
  CHECK_STATUS(th_device_alloc(full->memory, SIZE_MAX, &block), TH_ERR_NO_MEMORY);
}

CASE(custom_limit_bounds_what_is_reserved) {
  mock *device = new_mock(MINIMAL);
  void *block;
  CHECK_OK(th_device_free(device->memory, block_on(device, 16 * MIB)));
  CHECK_OK(th_device_set_limit(device->memory, 4 * MIB));
  CHECK(device->used == 0 && custom_stats(device).limit == 4 * MIB);
  CHECK_FAILS(th_device_alloc(device->memory, 5 * MIB, &block), TH_ERR_NO_MEMORY, "the limit is 4194304");
  CHECK_OK(th_device_set_limit(device->memory, 0));
  block_on(device, 5 * MIB);
}

CASE(custom_foreign_and_freed_addresses_are_errors) {
  mock *device = new_mock(MINIMAL), *other = new_mock(MINIMAL);
  char *block = block_on(device, 1000);
  void *buffer;
  size_t offset;
  th_tensor *stray;
  CHECK_FAILS(th_device_free(other->memory, block), TH_ERR_BAD_HANDLE, "not a live block");
  CHECK_FAILS(th_device_free(device->memory, block + 8), TH_ERR_BAD_HANDLE, "inside");
  CHECK_FAILS(th_tensor_borrow(TH_DTYPE_INT, block, DIMS(4), NULL, other->memory, TH_READ_WRITE, &stray),
              TH_ERR_BAD_HANDLE, "not in a buffer of custom device 1");
  CHECK_OK(th_tensor_borrow(TH_DTYPE_INT, block, DIMS(GIB), NULL, device->memory, TH_READ_WRITE, &stray));
  CHECK_FAILS(th_tensor_fill(stray, 0), TH_ERR_OUT_OF_RANGE, "do not fit");
  CHECK_OK(th_device_free(device->memory, block));
  CHECK_FAILS(th_device_free(device->memory, block), TH_ERR_BAD_HANDLE, "already freed");
  CHECK_FAILS(th_device_locate(device->memory, block, &buffer, &offset), TH_ERR_BAD_HANDLE, "already freed");
}

static void note_buffer(void *noted, void *buffer) { *(void **)noted = buffer; }

CASE(custom_buffer_wrapped_twice_is_seen_to_overlap) {
  mock *device = new_mock(COMPLETE);
  void *buffer = new_mock_buffer(400), *deleted = NULL;
  th_storage *owner, *borrower;
  th_tensor *head, *tail;
  CHECK_OK(th_device_wrap(TH_DTYPE_FLOAT, buffer, 100, device->memory, TH_READ_WRITE, note_buffer, &deleted, &owner));
  CHECK_OK(th_device_wrap(TH_DTYPE_FLOAT, buffer, 100, device->memory, TH_READ_WRITE, NULL, NULL, &borrower));
  CHECK_OK(th_tensor_from_storage(owner, 0, DIMS(99), NULL, &head));
  CHECK_OK(th_tensor_from_storage(borrower, 1, DIMS(99), NULL, &tail));
  CHECK_OK(th_tensor_copy(head, counting(TH_MEMORY_HOST, DIMS(99))));
  CHECK_OK(th_tensor_copy(tail, head));
  check_counting(tail);
  CHECK_FAILS(th_device_unregister(device->memory), TH_ERR_BUSY, "2 wrapped");
  release(head);
  CHECK_OK(th_storage_release(owner));
  CHECK(deleted == buffer);
}

CASE(custom_device_is_unregistered_only_when_idle) {
  mock *device = new_mock(COMPLETE);
  th_tensor *tensor = counting(device->memory, DIMS(8)), *empty = new_tensor(TH_DTYPE_INT, device->memory, 0, NULL);
  CHECK_FAILS(th_device_unregister(device->memory), TH_ERR_BUSY, "1 live");
  release(tensor);
  CHECK_OK(th_device_unregister(device->memory));
  CHECK_EQ(device->buffers, 0);
  CHECK(new_mock(COMPLETE)->memory != device->memory);
  CHECK_FAILS(th_tensor_resize(empty, DIMS(8)), TH_ERR_NO_DEVICE, "unregistered");
  release(empty);
}

CASE(custom_device_with_its_own_copies_does_not_use_the_host) {
  mock *device = new_mock(COMPLETE);
  th_tensor *matrix = counting(device->memory, DIMS(100, 100)), *part, *clone;
  device->host_transfers = device->calls = 0;
  CHECK_OK(th_tensor_narrow(matrix, 1, 10, 50, &part));
  CHECK_OK(th_tensor_clone(part, &clone));
  CHECK_OK(th_tensor_fill(matrix, 2));
  CHECK(device->calls == 2 && device->host_transfers == 0);
}

CASE(custom_callback_that_fails_at_each_call_loses_nothing) {
  for (mock_kind kind = MINIMAL; kind <= DECLINING; kind++) {
    mock *device = new_mock(kind);
    th_status status;
    long call = 0;
    do {
      th_tensor *tensor = counting(device->memory, DIMS(500)), *doubles = NULL;
      device->fail_at = device->calls + ++call;
      status = th_tensor_resize(tensor, DIMS(MIB));
      if (!status) status = th_tensor_convert(tensor, TH_DTYPE_DOUBLE, device->memory, &doubles);
      if (!status) status = th_tensor_fill(doubles, 1);
      if (status) CHECK_FAILS(status, TH_ERR_DEVICE, "returned -77");
      device->fail_at = 0;
      CHECK_OK(th_tensor_resize(tensor, DIMS(500)));
      check_counting(tensor);
      release(tensor);
      if (doubles) release(doubles);
      CHECK_OK(th_device_trim(device->memory, NULL));
      CHECK_EQ(device->buffers + th_heap_bytes(), 0);
    } while (status);
    CHECK_AT_LEAST(call, 6);
  }
}

static void call_back(void) {
  full->on_allocate = NULL;
  CHECK_OK(th_device_free(full->memory, block_on(full, 64)));
  CHECK_OK(th_device_trim(full->memory, NULL));
}

CASE(custom_callback_may_call_the_library) {
  full = new_mock(COMPLETE);
  full->on_allocate = call_back;
  check_counting(counting(full->memory, DIMS(1000)));
  CHECK(full->on_allocate == NULL && full->buffers == 1);
}

static void *churn(void *device) {
  th_memory memory = full->memory;
  for (int round = 0; round < shrunk(150); round++) {
    th_tensor *tensor = new_tensor(TH_DTYPE_INT, memory, DIMS(1 + below(round % 10 ? 3000 : 700000)));
    double mark = gettid();
    CHECK_OK(th_tensor_fill(tensor, mark));
    if (round % 7 == 0) CHECK_OK(th_device_trim(memory, NULL));
    check_all(tensor, mark);
    release(tensor);
  }
  return device;
}

CASE(custom_device_serves_many_threads) {
  full = new_mock(COMPLETE);
  run_threads(4, churn, NULL);
  CHECK_OK(th_device_unregister(full->memory));
  CHECK_EQ(full->buffers, 0);
}
