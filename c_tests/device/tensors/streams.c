/* Copies and fills on a stream. */
#include "fixtures.h"

enum { COUNT = 4096 };

static CUstream started_stream(void) {
  use_device(0);
  return new_stream();
}

CASE(async_copies_and_fills_agree_with_the_host_between_all_memories) {
  th_memory memories[MOST_MEMORIES];
  int count = every_memory(memories);
  for (int pair = 0; pair < count * count; pair++) {
    th_memory to = memories[pair / count], from = memories[pair % count];
    use_device(TH_MEMORY_KIND(to) == TH_MEMORY_CUDA ? to == DEVICE_1 : from == DEVICE_1);
    CUstream stream = new_stream();
    compare_with_host(to, from, shrunk(30), &stream);
  }
  check_driver_was_not_misused();
}

CASE(async_pitched_copies_and_fills_are_only_queued) {
  need_standin();
  CUstream stream = started_stream();
  th_tensor *pinned = counting(TH_MEMORY_PINNED, DIMS(64, 64)), *left, *result;
  th_tensor *device = new_tensor(TH_DTYPE_FLOAT, DEVICE_0, DIMS(64, 64));
  float seven = 7;
  CHECK_OK(th_tensor_narrow(device, 1, 0, 32, &left));
  CHECK_OK(th_tensor_narrow(pinned, 1, 32, 32, &result));
  CHECK_OK(th_tensor_fill_async(left, &seven, stream));
  CHECK_OK(th_tensor_copy_async(result, left, stream));
  check_counting(pinned);
  CU(cuStreamSynchronize(stream));
  check_all(result, 7);
}

CASE(async_copy_keeps_released_tensors_from_reuse) {
  CUstream stream = started_stream();
  th_tensor *pinned = counting(TH_MEMORY_PINNED, DIMS(COUNT)), *device = new_tensor(TH_DTYPE_FLOAT, DEVICE_0, DIMS(COUNT));
  th_tensor *result = new_tensor(TH_DTYPE_FLOAT, TH_MEMORY_PINNED, DIMS(COUNT));
  delay(stream);
  CHECK_OK(th_tensor_copy_async(device, pinned, stream));
  CHECK_OK(th_tensor_copy_async(result, device, stream));
  release(pinned), release(device);
  pinned = new_tensor(TH_DTYPE_FLOAT, TH_MEMORY_PINNED, DIMS(COUNT));
  device = new_tensor(TH_DTYPE_FLOAT, DEVICE_0, DIMS(COUNT));
  CHECK_OK(th_tensor_fill(pinned, -1));
  CHECK_OK(th_tensor_fill(device, -1));
  CU(cuStreamSynchronize(stream));
  check_counting(result), check_all(device, -1);
}

CASE(async_copy_to_a_new_tensor_waits_for_the_work_of_its_last_owner) {
  CUstream stream = started_stream();
  th_tensor *source = counting(TH_MEMORY_PINNED, DIMS(COUNT)), *first = new_tensor(TH_DTYPE_FLOAT, DEVICE_0, DIMS(COUNT));
  void *block = th_tensor_data(first);
  delay(NULL);
  queue_fill(block, 0, COUNT, NULL);
  release(first);
  th_tensor *second = new_tensor(TH_DTYPE_FLOAT, DEVICE_0, DIMS(COUNT));
  CHECK(th_tensor_data(second) == block);
  CHECK_OK(th_tensor_copy_async(second, source, stream));
  CU(cuStreamSynchronize(stream));
  check_counting(second);
}

CASE(async_fill_on_a_new_stream_with_an_old_handle_waits_for_the_last_owner_too) {
  CUstream stream = started_stream();
  th_tensor *first = new_tensor(TH_DTYPE_FLOAT, DEVICE_0, DIMS(2, COUNT)), *rows[2];
  delay(NULL);
  queue_fill(th_tensor_data(first), 0, 2 * COUNT, NULL);
  release(first);
  th_tensor *second = new_tensor(TH_DTYPE_FLOAT, DEVICE_0, DIMS(2, COUNT));
  float seven = 7;
  for (int row = 0; row < 2; row++) {
    CHECK_OK(th_tensor_select(second, 0, row, &rows[row]));
    CHECK_OK(th_tensor_fill_async(rows[row], &seven, stream));
    if (row == 1) CU(cuStreamSynchronize(stream));
    CU(cuStreamDestroy(stream));
    stream = new_stream();
  }
  CU(cuCtxSynchronize());
  check_all(second, 7);
}

CASE(async_fill_in_a_graph_comes_after_the_last_owner_too) {
  CUstream stream = started_stream();
  th_tensor *first = new_tensor(TH_DTYPE_FLOAT, DEVICE_0, DIMS(COUNT));
  delay(NULL);
  queue_fill(th_tensor_data(first), 0, COUNT, NULL);
  release(first);
  th_tensor *second = new_tensor(TH_DTYPE_FLOAT, DEVICE_0, DIMS(COUNT));
  float seven = 7;
  CUgraph graph;
  CUgraphExec executable;
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK_OK(th_tensor_fill_async(second, &seven, stream));
  CU(cuStreamEndCapture(stream, &graph));
  CU(cuGraphInstantiate(&executable, graph, 0));
  CU(cuGraphLaunch(executable, stream));
  CU(cuStreamSynchronize(stream));
  check_all(second, 7);
}

CASE(async_copy_from_ordinary_memory_has_read_it_on_return) {
  CUstream stream = started_stream();
  th_storage *host, *device;
  double value;
  CHECK_OK(th_storage_new(TH_DTYPE_INT, COUNT, TH_MEMORY_HOST, &host));
  CHECK_OK(th_storage_new(TH_DTYPE_INT, COUNT, DEVICE_0, &device));
  CHECK_OK(th_storage_fill(host, 5));
  CHECK_OK(th_storage_copy_async(device, host, stream));
  CHECK_OK(th_storage_fill(host, 6));
  CU(cuStreamSynchronize(stream));
  CHECK_OK(th_storage_get(device, COUNT - 1, &value));
  CHECK(value == 5);
}

CASE(async_copy_is_captured_unless_it_needs_the_host) {
  CUstream stream = started_stream();
  th_tensor *from = counting(DEVICE_0, DIMS(COUNT)), *to = new_tensor(TH_DTYPE_FLOAT, DEVICE_0, DIMS(COUNT));
  th_tensor *doubles = new_tensor(TH_DTYPE_DOUBLE, DEVICE_0, DIMS(COUNT));
  CUgraph graph;
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK_OK(th_tensor_copy_async(to, from, stream));
  CHECK_FAILS(th_tensor_copy_async(doubles, from, stream), TH_ERR_BUSY, "capturing");
  CU(cuStreamEndCapture(stream, &graph));
  check_driver_was_not_misused();
}

CASE(async_calls_refuse_bad_arguments) {
  need_two_devices();
  CUstream stream = started_stream();
  th_tensor *far = counting(DEVICE_1, DIMS(4)), *near = counting(DEVICE_0, DIMS(5)), *fixed;
  float value = 1;
  CHECK_FAILS(th_tensor_fill_async(far, &value, stream), TH_ERR_INVALID, "on CUDA device 0, not 1");
  CHECK_FAILS(th_tensor_fill_async(near, NULL, stream), TH_ERR_INVALID, "value is NULL");
  CHECK_STATUS(th_tensor_copy_async(far, near, stream), TH_ERR_MISMATCH);
  CHECK_STATUS(th_tensor_copy_async(NULL, near, stream), TH_ERR_BAD_HANDLE);
  CHECK_OK(th_tensor_borrow(TH_DTYPE_FLOAT, th_tensor_data(near), DIMS(4), NULL, DEVICE_0, TH_READ_ONLY, &fixed));
  CHECK_STATUS(th_tensor_copy_async(fixed, far, stream), TH_ERR_READ_ONLY);
  CHECK_STATUS(th_tensor_fill_async(fixed, &value, stream), TH_ERR_READ_ONLY);
  CU(cuStreamSynchronize(stream));
  check_counting(far), check_counting(near);
}
