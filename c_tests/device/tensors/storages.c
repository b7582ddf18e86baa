/* Storages and tensors in each kind of memory, with the blocking calls. */
#include "fixtures.h"

CASE(tensor_copies_and_fills_agree_with_the_host_between_all_memories) {
  th_memory memories[MOST_MEMORIES];
  int count = every_memory(memories);
  for (int pair = 0; pair < count * count; pair++) compare_with_host(memories[pair / count], memories[pair % count], shrunk(60), NULL);
  for (int at = 0; at < count; at++) CHECK_EQ(live_blocks(memories[at]), 0);
  check_driver_was_not_misused();
}

CASE(tensor_views_clones_and_elements_work_in_every_memory) {
  th_memory memories[MOST_MEMORIES];
  for (int at = every_memory(memories); at--;) {
    th_tensor *matrix = counting(memories[at], DIMS(2, 3)), *turned, *clone, *column;
    double value;
    CHECK_OK(th_tensor_transpose(matrix, 0, 1, &turned));
    CHECK_OK(th_tensor_clone(turned, &clone));
    CHECK_OK(th_tensor_select(matrix, 1, 1, &column));
    CHECK_OK(th_tensor_fill(column, -1));
    CHECK_OK(th_tensor_set(turned, DIMS(2, 1), 9));
    CHECK_OK(th_tensor_get(clone, DIMS(0, 1), &value));
    CHECK(value == 3);
    CHECK_EQ(th_tensor_memory(clone), memories[at]);
    CHECK_VALUES(matrix, 0, -1, 2, 3, -1, 9);
    CHECK_VALUES(clone, 0, 3, 1, 4, 2, 5);
  }
}

CASE(tensor_resizes_keep_the_contents_and_the_memory) {
  th_memory memories[MOST_MEMORIES];
  for (int at = every_memory(memories); at--;) {
    th_tensor *tensor = counting(memories[at], DIMS(1000)), *empty = new_tensor(TH_DTYPE_INT, memories[at], 0, NULL);
    th_storage *storage;
    CHECK_OK(th_tensor_storage(tensor, &storage));
    CHECK_OK(th_tensor_resize(tensor, DIMS(1000, 1000)));
    static const int64_t counts[] = {900000, 1000, 600, 10};
    for (size_t step = 0; step < COUNT_OF(counts); step++) {
      CHECK_OK(th_storage_resize(storage, counts[step]));
      CHECK_OK(th_tensor_resize(tensor, DIMS(counts[step] < 1000 ? counts[step] : 1000)));
      check_counting(tensor);
    }
    CHECK_OK(th_storage_resize(storage, 0));
    CHECK_OK(th_tensor_resize(empty, DIMS(3)));
    CHECK_EQ(th_tensor_memory(empty), memories[at]);
    release(tensor), release(empty);
    CHECK_OK(th_storage_release(storage));
    CHECK_EQ(live_blocks(memories[at]), 0);
  }
}

CASE(tensor_resize_on_device_1_leaves_the_caller_on_device_0) {
  need_two_devices();
  CUcontext context = use_device(0);
  th_tensor *tensor = counting(DEVICE_1, DIMS(100));
  th_memory memory;
  CHECK_OK(th_tensor_resize(tensor, DIMS(MIB)));
  CHECK_OK(th_cuda_memory_of(th_tensor_data(tensor), &memory));
  CHECK_EQ(memory, DEVICE_1);
  CHECK(current_context() == context);
  CHECK_EQ(stats_of(DEVICE_0).reserved, 0);
  CHECK_OK(th_tensor_resize(tensor, DIMS(100)));
  check_counting(tensor);
}

CASE(tensor_resize_that_does_not_fit_changes_nothing) {
  shrink_device(64 * MIB);
  th_tensor *tensor = counting(DEVICE_0, DIMS(10, 10));
  void *data = th_tensor_data(tensor);
  CHECK_FAILS(th_tensor_resize(tensor, DIMS(32 * MIB)), TH_ERR_NO_MEMORY, "134217728 bytes");
  CHECK(th_tensor_data(tensor) == data && th_tensor_dims(tensor) == 2);
  check_counting(tensor);
}

static void release_garbage(void *tensor) { release(tensor); }

CASE(tensor_creation_runs_the_gc_hook_when_the_device_is_full) {
  shrink_device(64 * MIB);
  th_set_gc_handler(release_garbage, new_tensor(TH_DTYPE_BYTE, DEVICE_0, DIMS(40 * MIB)));
  new_tensor(TH_DTYPE_BYTE, DEVICE_0, DIMS(50 * MIB));
  CHECK_EQ(live_blocks(DEVICE_0), 1);
}

CASE(tensor_loop_with_fixed_shapes_makes_no_driver_call_once_warm) {
  need_standin();
  long calls = 0;
  for (int round = 0; round < 20; round++) {
    if (round == 3) calls = standin_calls();
    th_tensor *small = new_tensor(TH_DTYPE_FLOAT, DEVICE_0, DIMS(100));
    release(new_tensor(TH_DTYPE_FLOAT, DEVICE_0, DIMS(3000, 1000)));
    release(small);
  }
  CHECK_EQ(standin_calls(), calls);
}

static void free_foreign(void *calls, void *data) {
  ++*(int *)calls;
  CU(cuMemFree((CUdeviceptr)data));
}

/* As a cv::cuda::GpuMat: 50 rows of 30 three-channel pixels, 512 bytes apart. */
CASE(tensor_over_a_pitched_foreign_pointer_leaves_the_padding_alone) {
  enum { ROWS = 50, PITCH = 512, WIDTH = 30 * 3 * sizeof(float) };
  static unsigned char bytes[ROWS * PITCH];
  CUdeviceptr pixels;
  th_tensor *image, *source = counting(TH_MEMORY_HOST, DIMS(ROWS, 30, 3));
  int freed = 0;
  use_device(0);
  CU(cuMemAlloc(&pixels, sizeof bytes));
  queue_fill((void *)pixels, 0x77777777, sizeof bytes / 4, NULL);
  CHECK_OK(th_tensor_adopt(TH_DTYPE_FLOAT, (void *)pixels, DIMS(ROWS, 30, 3), (int64_t[]){PITCH / 4, 3, 1}, DEVICE_0,
                           TH_READ_WRITE, free_foreign, &freed, &image));
  CHECK_OK(th_tensor_fill(image, 1));
  long copies = on_standin() ? standin_calls_to("cuMemcpy") : 0;
  CHECK_OK(th_tensor_copy(image, source));
  if (on_standin()) CHECK_EQ(standin_calls_to("cuMemcpy") - copies, 1);
  check_counting(image);
  queue_copy(bytes, (void *)pixels, sizeof bytes, NULL);
  CU(cuStreamSynchronize(NULL));
  for (size_t at = 0; at < sizeof bytes; at++) CHECK(at % PITCH < WIDTH || bytes[at] == 0x77);
  CHECK_STATUS(th_tensor_resize(image, DIMS(MIB)), TH_ERR_NOT_RESIZABLE);
  release(image);
  CHECK_EQ(freed, 1);
}

CASE(tensor_fill_of_64_bit_values_covers_long_and_pitched_rows) {
  th_memory memories[MOST_MEMORIES];
  for (int at = every_memory(memories); at--;) {
    th_tensor *whole = new_tensor(TH_DTYPE_DOUBLE, memories[at], DIMS(5, 150001)), *inner, *edge;
    CHECK_OK(th_tensor_narrow(whole, 1, 0, 150000, &inner));
    CHECK_OK(th_tensor_select(whole, 1, 150000, &edge));
    CHECK_OK(th_tensor_fill(whole, 0.1));
    CHECK_OK(th_tensor_fill(inner, -0.3));
    check_all(inner, -0.3), check_all(edge, 0.1);
  }
}

CASE(tensor_on_a_wrong_device_or_over_a_freed_block_is_an_error) {
  need_two_devices();
  th_tensor *out = NULL, *wrong, *stale;
  CHECK_FAILS(th_tensor_new(TH_DTYPE_INT, DIMS(4), TH_MEMORY_ON(TH_MEMORY_CUDA, 99), &out), TH_ERR_NO_DEVICE, "device 99");
  CHECK_FAILS(th_tensor_new(TH_DTYPE_INT, 0, NULL, TH_MEMORY_ON(TH_MEMORY_CUDA, 99), &out), TH_ERR_NO_DEVICE, "device 99");
  CHECK(out == NULL);
  void *block = alloc_on(1024, NULL);
  CHECK_OK(th_tensor_borrow(TH_DTYPE_INT, block, DIMS(4), NULL, DEVICE_1, TH_READ_WRITE, &wrong));
  CHECK_FAILS(th_tensor_fill(wrong, 1), TH_ERR_BAD_HANDLE, "belongs to CUDA device 0");
  CHECK_OK(th_tensor_borrow(TH_DTYPE_INT, block, DIMS(300), NULL, DEVICE_0, TH_READ_WRITE, &stale));
  CHECK_FAILS(th_tensor_fill(stale, 1), TH_ERR_OUT_OF_RANGE, "1200 bytes");
  free_on(block, NULL);
  CHECK_FAILS(th_tensor_fill(stale, 1), TH_ERR_BAD_HANDLE, "freed");
}

CASE(tensor_calls_name_a_sticky_error_and_can_still_release) {
  need_standin();
  th_tensor *tensor = counting(DEVICE_0, DIMS(8)), *host = counting(TH_MEMORY_HOST, DIMS(8)), *clone;
  standin_fail_at(1, CUDA_ERROR_ILLEGAL_ADDRESS);
  CHECK_FAILS(th_tensor_fill(tensor, 1), TH_ERR_DEVICE, "700");
  CHECK_FAILS(th_tensor_copy(host, tensor), TH_ERR_DEVICE, "700");
  CHECK_FAILS(th_tensor_clone(tensor, &clone), TH_ERR_DEVICE, "700");
  check_counting(host);
  release(tensor);
  CHECK_EQ(live_blocks(DEVICE_0), 0);
}

static th_tensor *inherited[2];

static void use_inherited(void) {
  for (size_t at = 0; at < COUNT_OF(inherited); at++) {
    CHECK_FAILS(th_tensor_fill(inherited[at], 1), TH_ERR_NO_DEVICE, "forked");
    release(inherited[at]);
  }
  check_counting(counting(new_mock(MINIMAL)->memory, DIMS(8)));
}

CASE(tensor_on_a_device_is_refused_in_a_forked_child) {
  inherited[0] = counting(DEVICE_0, DIMS(8));
  inherited[1] = counting(new_mock(COMPLETE)->memory, DIMS(8));
  CHECK_EQ(wait_for(start_child(use_inherited)), 0);
  check_counting(inherited[0]), check_counting(inherited[1]);
}

/* A resize, a staged copy, a wide fill and a clone. Each result is released. */
static th_status varied_work(th_tensor *kept) {
  th_tensor *doubles = NULL, *clone = NULL;
  th_status status = th_tensor_resize(kept, DIMS(th_tensor_count(kept) + 4096));
  if (!status) status = th_tensor_convert(kept, TH_DTYPE_DOUBLE, DEVICE_0, &doubles);
  if (!status) status = th_tensor_fill(doubles, 0.1);
  if (!status) status = th_tensor_clone(doubles, &clone);
  if (doubles) release(doubles);
  if (clone) release(clone);
  return status;
}

CASE(tensor_work_survives_a_driver_failure_at_each_call) {
  need_standin();
  long failures = 0;
  for (long call = 1;; call++) {
    th_tensor *kept = counting(DEVICE_0, DIMS(500));
    standin_fail_at(call, CUDA_ERROR_UNKNOWN);
    failures += varied_work(kept) != TH_OK;
    bool was_hit = standin_failed_call() != NULL;
    standin_fail_at(0, CUDA_SUCCESS);
    CHECK_OK(th_tensor_resize(kept, DIMS(500)));
    check_counting(kept);
    release(kept);
    CHECK_EQ(live_blocks(DEVICE_0) + th_heap_bytes(), 0);
    CHECK_OK(th_cuda_trim(DEVICE_0, NULL));
    if (!was_hit) break;
  }
  CHECK_AT_LEAST(failures, 10);
  check_driver_was_not_misused();
}
