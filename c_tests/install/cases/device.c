#include "device.h"

#include "dlpack.h"

CASE(device_and_pinned_tensors_go_out_and_come_back) {
  const th_memory memories[] = {TH_MEMORY_CUDA, TH_MEMORY_PINNED, TH_MEMORY_MANAGED};
  const int types[] = {CUDA, CUDA_HOST, CUDA_MANAGED};
  for (size_t i = 0; i < COUNT_OF(memories); i++) {
    th_tensor *whole, *column, *back;
    Versioned *managed;
    double value;
    CHECK_OK(th_tensor_new(TH_DTYPE_HALF, 2, (int64_t[]){3, 5}, memories[i], &whole));
    CHECK_OK(th_tensor_set(whole, 2, (int64_t[]){2, 4}, 1.5));
    CHECK_OK(th_tensor_select(whole, 1, 4, &column));
    void *data = th_tensor_data(column);
    CHECK_OK(th_tensor_to_dlpack(column, &managed));
    CHECK_EQ(managed->dl_tensor.device_type, types[i]);
    CHECK_OK(th_tensor_release(whole));
    CHECK_OK(th_tensor_release(column));

    CHECK_OK(th_tensor_from_dlpack(managed, &back));
    CHECK(th_tensor_data(back) == data && th_tensor_memory(back) == memories[i]);
    CHECK_OK(th_tensor_get(back, 1, (int64_t[]){2}, &value));
    CHECK(value == 1.5);
    th_cuda_block_info block = {.size = sizeof block};
    CHECK_OK(th_cuda_block_find(data, &block));
    CHECK_OK(th_tensor_release(back));
    CHECK(th_cuda_block_find(data, &block) != TH_OK);
  }
}

/* The three calls as PyTorch makes them, for a tensor that a second stream still reads. */
CASE(pytorch_allocator_waits_for_a_recorded_stream) {
  void *(*allocate)(size_t, int, void *) = th_cuda_alloc;
  void (*release)(void *, size_t, int, void *) = th_cuda_free;
  void (*record)(void *, void *) = th_pytorch_record_stream;
  use_device(0);
  CUstream own = new_stream(), other = new_stream();
  uint32_t *witness = new_witness(1);

  void *block = present(allocate(MIB, 0, own));
  queue_fill(block, 1, 1, own);
  CU(cuStreamSynchronize(own));
  delay(other);
  queue_copy(witness, block, 4, other);
  record(block, other);
  release(block, MIB, 0, own);

  queue_fill(present(allocate(MIB, 0, own)), 2, 1, own);
  CU(cuStreamSynchronize(own));
  CU(cuStreamSynchronize(other));
  CHECK_EQ(*witness, 1);
  check_driver_was_not_misused();
}
