// How each kind of object is described, with no addresses, and released. A native handle may have
// been released by the call, which its getters and its release then report harmlessly.
#include "engine.h"

static long least(long a, long b) { return a < b ? a : b; }

static void say_list(Object &object, const long *values, int count) {
  say(object, "[");
  for (int at = 0; at < count; at++) say(object, at ? " %ld" : "%ld", values[at]);
  say(object, "]");
}

// The first `known` bytes at an address in any memory.
static void say_memory(Object &object, void *data, th_memory where, long bytes) {
  static unsigned char copy[4096];
  int64_t count = least(bytes, sizeof copy);
  if (count <= 0 || where == TH_MEMORY_HOST) return say_bytes(object, data, count < 0 ? 0 : (size_t)count);
  th_storage *from, *to;
  if (uses_cuda()) CHECK_OK(th_cuda_synchronize_device(0));
  CHECK_OK(th_storage_borrow(TH_DTYPE_BYTE, data, count, where, TH_READ_ONLY, &from));
  CHECK_OK(th_storage_borrow(TH_DTYPE_BYTE, copy, count, TH_MEMORY_HOST, TH_READ_WRITE, &to));
  CHECK_OK(th_storage_copy(to, from));
  th_storage_release(from);
  th_storage_release(to);
  say_bytes(object, copy, (size_t)count);
}

static void say_storage(Object &object, th_storage *storage) {
  long count = th_storage_count(storage);
  object.is_empty = count == 0;
  say(object, "storage of %ld, type %d ", count, th_storage_dtype(storage));
  say_memory(object, th_storage_data(storage), th_storage_memory(storage),
             least(count, object.known) * (long)th_dtype_size(th_storage_dtype(storage)));
}

static void say_tensor(Object &object, th_tensor *tensor) {
  th_storage *storage;
  say_list(object, th_tensor_sizes(tensor), th_tensor_dims(tensor));
  say_list(object, th_tensor_strides(tensor), th_tensor_dims(tensor));
  say(object, " at %ld ", th_tensor_offset(tensor));
  if (th_tensor_storage(tensor, &storage) != TH_OK) return;
  say_storage(object, storage);
  object.is_empty &= th_tensor_dims(tensor) == 0;
  th_storage_release(storage);
}

static void say_sparse(Object &object, th_sparse *sparse) {
  say(object, "%ld entries, coalesced %d ", th_sparse_nnz(sparse), th_sparse_is_coalesced(sparse));
  say_list(object, th_sparse_sizes(sparse), th_sparse_sparse_dims(sparse) + th_sparse_dense_dims(sparse));
  decltype(&th_sparse_values) parts[] = {th_sparse_indices, th_sparse_values};
  for (auto part : parts) {
    th_tensor *view;
    if (part(sparse, &view) != TH_OK) return;
    say_tensor(object, view);
    th_tensor_release(view);
  }
}

static void say_buffer(Object &object, th_buffer *buffer) {
  object.is_empty = th_buffer_size(buffer) == 0;
  say(object, "buffer of %zu ", th_buffer_size(buffer));
  CHECK_AT_LEAST(th_buffer_capacity(buffer), th_buffer_size(buffer));
  say_memory(object, th_buffer_data(buffer), th_buffer_memory(buffer), least(object.known, (long)th_buffer_size(buffer)));
}

template <class Stats, class Handle> static Stats stats_of(th_status (*get)(Handle *, Stats *), const void *handle) {
  Stats stats{};
  stats.size = sizeof stats;
  get((Handle *)handle, &stats);
  return stats;
}

static void say_scratch(Object &object, th_scratch *scratch) {
  auto stats = stats_of(th_scratch_get_stats, scratch);
  object.is_empty = !stats.used_bytes && !stats.capacity;
  say(object, "scratchpad using %zu of %zu", stats.used_bytes, stats.capacity);
}

static void say_pool(Object &object, th_pool *pool) {
  auto stats = stats_of(th_pool_get_stats, pool);
  say(object, "pool lending %zu tensors, %zu bytes", stats.busy_tensors, stats.busy_bytes);
}

static void say_scope(Object &object, th_scope *scope) {
  auto stats = stats_of(th_scope_get_stats, scope);
  say(object, "scope of %zu tensors, %zu cleanups, %zu captured, %zu scopes, innermost %d", stats.tensors,
      stats.cleanups, stats.captured, stats.scopes, scope == th_scope_current());
}

static void say_shared_pool(Object &object, th_shared_pool *pool) {
  say(object, "shared pool of %zu blocks", stats_of(th_shared_pool_get_stats, pool).blocks);
}

template <class Storage> static void say_old_storage(Object &object, Storage *storage) {
  constexpr bool on_device = std::is_same_v<decltype(storage->allocator), THCDeviceAllocator *>;
  say(object, "storage of %td, %d references, flag %d ", object.may_grow ? object.known : storage->size,
      may_abandon() ? 0 : storage->refcount, storage->flag);
  say_memory(object, storage->data, on_device ? TH_MEMORY_CUDA : TH_MEMORY_HOST,
             least(storage->size, object.known) * (long)sizeof *storage->data);
}

template <class Tensor> static void say_old_tensor(Object &object, Tensor *tensor) {
  say_list(object, tensor->size, tensor->nDimension);
  say_list(object, tensor->stride, tensor->nDimension);
  say(object, " at %td, %d references ", tensor->storageOffset, tensor->refcount);
  if (tensor->storage) say_old_storage(object, tensor->storage);
}

static void say_old_sparse(Object &object, THCSFloatTensor *tensor) {
  say(object, "%td entries ", tensor->nnz);
  say_list(object, tensor->size, tensor->nDimensionI + tensor->nDimensionV);
  say_old_tensor(object, tensor->indices);
  say_old_tensor(object, tensor->values);
}

static void say_stream(Object &object, THCStream *stream) { say(object, "stream of device %d", stream->device); }

#define KIND(Type, describe, ...) \
  const Kind *kind_of(Type *) { \
    static const Kind kind = {[](Object &object) { describe(object, (Type *)object.pointer); }, \
                              [](void *erased) { Type *it = (Type *)erased; __VA_ARGS__; }}; \
    return &kind; \
  }

KIND(th_tensor, say_tensor, th_tensor_release(it))
KIND(th_storage, say_storage, th_storage_release(it))
KIND(th_sparse, say_sparse, th_sparse_release(it))
KIND(th_buffer, say_buffer, th_buffer_destroy(it))
KIND(th_scratch, say_scratch, th_scratch_destroy(it))
KIND(th_pool, say_pool, th_pool_destroy(it))
KIND(th_scope, say_scope, th_scope_close(it))
KIND(th_shared_pool, say_shared_pool, th_shared_pool_release(it))
KIND(THFloatTensor, say_old_tensor, THFloatTensor_free(it))
KIND(THFloatStorage, say_old_storage, THFloatStorage_free(it))
KIND(THLongStorage, say_old_storage, THLongStorage_free(it))
KIND(THCudaTensor, say_old_tensor, THCudaTensor_free(state, it))
KIND(THCudaLongTensor, say_old_tensor, THCudaLongTensor_free(state, it))
KIND(THCudaStorage, say_old_storage, THCudaStorage_free(state, it))
KIND(THCSFloatTensor, say_old_sparse, THCSFloatTensor_free(state, it))
KIND(THCStream, say_stream, THCStream_free(it))
