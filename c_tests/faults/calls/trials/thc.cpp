// libthalloc_thc, for floats: the other types run the same code.
#include "fixtures.h"

static THCudaStorage *a_storage(long count = 24) {
  THCudaStorage *made = hold(THCudaStorage_newWithSize(state, count), count);
  CHECK_OK(th_cuda_copy(made->data, some_floats(), 4 * (size_t)count, 0, nullptr));
  return made;
}

static THCudaTensor *a_matrix() {
  THCudaTensor *made = hold(THCudaTensor_newWithSize2d(state, 4, 6), 24);
  CHECK_OK(th_cuda_copy(made->storage->data, some_floats(), 96, 0, nullptr));
  return made;
}

static THCudaTensor *a_transposed() {
  THCudaTensor *made = a_matrix();
  THCudaTensor_transpose(state, made, nullptr, 0, 1);
  return made;
}

static THCudaTensor *an_empty() { return hold(THCudaTensor_new(state), 0); }

#define STORAGE_CALL(name, suffix, ...) VARIANT(THCudaStorage_##name, suffix, ALL_THC, state, __VA_ARGS__)
#define TENSOR_CALL(name, suffix, ...) VARIANT(THCudaTensor_##name, suffix, ALL_THC, state, __VA_ARGS__)
#include "shapes.inc"

static const Kind device_block = {nullptr, [](void *it) { CHECK_EQ(THCudaFree(state, it), 0); }};
static const Kind host_block = {nullptr, [](void *it) { THCudaHostFree(state, it); }};

static float *block() {
  void **made = out<void>(device_block);
  CHECK_EQ(THCudaMalloc(state, made, 96), 0);
  return (float *)*made;
}

static void *pinned() { return watch(host_block, THCudaHostAlloc(state, 96), 0).pointer; }
static THCStream *stream() { return hold(THCStream_new(cudaStreamNonBlocking)); }

CALL(THCudaStorage_new, ALL_THC, state)
CALL(THCudaTensor_new, THC, state)
CALL(THCudaStorage_newWithAllocator, THC, state, 24, &own_device_allocator, nullptr)
CALL(THCudaStorage_newWithData, THC, state, given(block()), 24)
CALL(THCudaStorage_newWithDataAndAllocator, THC, state, given(block()), 24, &own_device_allocator, nullptr)
CALL(THCudaStorage_newWithMapping, THC, state, (expect_refusal(), file_name), 0, 0)
CALL(THCudaStorage_copyCuda, THC, state, target(a_storage()), a_storage())
CALL(THCudaStorage_copyCudaFloat, THC, state, target(a_storage()), a_storage())
CALL(THCudaStorage_copyCPU, THC, state, target(a_storage()), old_storage())
CALL(THCudaStorage_copyLong, THC, state, target(a_storage(3)), shape(4, 5, 6))
CALL(THFloatStorage_copyCuda, THC, state, target(old_storage()), a_storage())
CALL(THLongStorage_copyCudaFloat, THC, state, target(shape(4, 5, 6)), a_storage(3))

CALL(THCudaTensor_fill, THC, state, target(a_transposed()), 9)
CALL(THCudaTensor_zero, THC, state, target(a_matrix()))
CALL(THCudaTensor_copyCuda, THC, state, target(a_matrix()), a_matrix())
CALL(THCudaTensor_copyCudaFloat, THC, state, target(a_matrix()), a_transposed())
CALL(THCudaTensor_copyIgnoringOverlaps, THC, state, target(a_matrix()), a_matrix())
CALL(THCudaTensor_copyCPU, THC, state, target(a_matrix()), old_transposed())
CALL(THCudaTensor_copyFloat, THC, state, target(a_transposed()), old_matrix())
CALL(THCudaTensor_copyAsyncCPU, THC, state, target(a_matrix()), old_matrix())
CALL(THFloatTensor_copyCuda, THC, state, target(old_transposed()), a_matrix())
CALL(THFloatTensor_copyCudaFloat, THC, state, target(old_matrix()), a_transposed())
CALL(THFloatTensor_copyAsyncCuda, THC, state, target(old_matrix()), a_matrix())

static THCudaLongTensor *indices() {
  THCudaLongTensor *made = hold(THCudaLongTensor_newWithSize2d(state, 1, 4));
  CHECK_OK(th_cuda_copy(made->storage->data, list(3, 0, 3, 1), 32, 0, nullptr));
  return made;
}

static THCSFloatTensor *sparse() { return hold(THCSFloatTensor_newWithTensor(state, indices(), a_matrix())); }

CALL(THCSFloatTensor_new, THC, state)
CALL(THCSFloatTensor_newWithSize, THC, state, shape(4, 6))
CALL(THCSFloatTensor_newWithSize1d, THC, state, 2)
CALL(THCSFloatTensor_newWithSize2d, THC, state, 2, 3)
CALL(THCSFloatTensor_newWithSize3d, THC, state, 2, 3, 4)
CALL(THCSFloatTensor_newWithSize4d, THC, state, 2, 3, 4, 5)
CALL(THCSFloatTensor_newWithTensor, ALL_THC, state, indices(), a_matrix())
CALL(THCSFloatTensor_newWithTensorAndSize, THC, state, indices(), a_matrix(), shape(9, 6))
CALL(THCSFloatTensor_newClone, ALL_THC, state, sparse())
CALL(THCSFloatTensor_newTranspose, THC, state, sparse(), 0, 0)
CALL(THCSFloatTensor_newSizeOf, THC, state, sparse())
CALL(THCSFloatTensor_newIndices, THC, state, sparse())
CALL(THCSFloatTensor_newValues, THC, state, sparse())
CALL(THCSFloatTensor_size, THC, state, sparse(), (expect_refusal(), 2))
CALL(THCSFloatTensor_free, ALL_THC, state, given(sparse()))

static size_t sizes[3];

CALL(THCudaMalloc, ALL_THC, state, out<void>(device_block), 4096)
CALL(THCudaFree, ALL_THC, state, given(block()))
CALL(THCudaMemGetInfo, THC, state, sizes, sizes + 1)
CALL(THCudaMemGetInfoCached, THC, state, sizes, sizes + 1, sizes + 2)
TRIAL(THCudaHostAlloc, THC) { watch(host_block, ATTEMPT(THCudaHostAlloc, state, 96), 0); }
CALL(THCudaHostFree, THC, state, given(pinned()))
CALL(THCudaHostRecord, THC, state, pinned())
CALL(THCStream_new, THC, cudaStreamNonBlocking)
CALL(THCStream_newWithPriority, THC, cudaStreamNonBlocking, -1)
CALL(THCStream_defaultStream, THC, 1)
CALL(THCStream_free, THC, given(stream()))
CALL(THCState_getStream, THC, state)
CALL(THCState_getCurrentStream, THC, state)
CALL(THCState_getCurrentStreamOnDevice, THC, state, 1)
CALL(THCState_getDeviceStream, THC, state, 1, 0)
CALL(THCState_getCurrentStreamIndex, THC, state)
CALL(THCState_setCurrentStreamIndex, THC, state, 0)

TRIAL(THCudaHostFree_recorded, THC) {
  void *recorded = pinned();
  CHECK_EQ(THCCachingHostAllocator_recordEvent(recorded, stream()), 0);
  ATTEMPT(THCudaHostFree, state, given(recorded));
}

// Straight from the caching allocators, which are the preloaded library's when there is one.
static void *cached_block() {
  static const Kind kind = {nullptr, [](void *it) { CHECK_EQ(THCCachingAllocator_get()->free(nullptr, it), 0); }};
  void **made = out<void>(kind);
  CHECK_EQ(THCCachingAllocator_get()->malloc(nullptr, made, 96, nullptr), 0);
  return *made;
}

static void *cached_pinned() {
  static const Kind kind = {nullptr, [](void *it) { THCCachingHostAllocator.free(nullptr, it); }};
  return watch(kind, THCCachingHostAllocator.malloc(nullptr, 96), 0).pointer;
}

CALL(THCCachingAllocator_getBaseAllocation, THC, cached_block(), sizes)
CALL(THCCachingAllocator_recordStream, THC, cached_block(), stream())
CALL(THCCachingHostAllocator_recordEvent, THC, cached_pinned(), stream())
CALL(THCCachingAllocator_currentMemoryAllocated, THC, 1)
CALL(THCCachingAllocator_maxMemoryAllocated, THC, 1)
CALL(THCCachingAllocator_currentMemoryCached, THC, 1)
CALL(THCCachingAllocator_maxMemoryCached, THC, 1)
CALL(__THCudaCheck, THC, (expect_refusal(), (cudaError_t)2), "file", 1)
TRIAL(THCCachingAllocator_emptyCache, THC) { block(), ATTEMPT(THCCachingAllocator_emptyCache); }
TRIAL(THCCachingHostAllocator_emptyCache, THC) { pinned(), ATTEMPT(THCCachingHostAllocator_emptyCache); }

TRIAL(THCHeapUpdate, THC) {
  expect_no_repeat();
  state->heapSoftmax = 1;
  ATTEMPT(THCHeapUpdate, state, 2 * MB);
  THCHeapUpdate(state, -2 * MB);
}

TRIAL(THCState_setStream, THC) {
  ATTEMPT(THCState_setStream, state, stream());
  THCState_setCurrentStreamIndex(state, 0);
}

static void say_state(Object &object) {
  THCState *it = (THCState *)object.pointer;
  say(object, "%d devices, %d streams", it->numDevices, it->numUserStreams);
}

static void end_state(void *it) {
  if (((THCState *)it)->numDevices) THCudaShutdown((THCState *)it);
  THCState_free((THCState *)it);
}

static const Kind a_state = {say_state, end_state};

static THCState *second_state(bool started) {
  THCState *made = (THCState *)watch(a_state, THCState_alloc(), 0).pointer;
  if (started) THCudaInit(made);
  return made;
}

TRIAL(THCState_alloc, THC) { watch(a_state, ATTEMPT(THCState_alloc), 0); }
CALL(THCudaInit, THC, second_state(false))
CALL(THCState_reserveStreams, THC, second_state(true), 2, 1)
CALL(THCudaShutdown, THC, second_state(true))
CALL(THCState_free, THC, given(second_state(false)))
