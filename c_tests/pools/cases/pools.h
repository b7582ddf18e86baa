/* What the cases share. Tensors here hold bytes, so a size is a byte count. */
#ifndef POOLS_H
#define POOLS_H

#include "harness.h"

#include <thalloc.h>

#define POOL(...) \
  new_pool(TH_MEMORY_HOST, (th_pool_options){.size = sizeof(th_pool_options), __VA_ARGS__})
#define SIZES(...) (int32_t) COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__}
#define CHECK_STALE(tensor) CHECK_EQ(th_tensor_dims(tensor), -1)

th_pool *new_pool(th_memory memory, th_pool_options options);
th_tensor *acquire(th_pool *pool, int64_t bytes);
th_tensor *new_tensor(int64_t bytes);
th_tensor *view_of(th_tensor *tensor);
th_scratch *new_scratch(size_t reserved);
th_scope *open_scope(uint32_t flags);
th_pool_stats pool_stats(th_pool *pool);
th_scratch_stats scratch_stats(th_scratch *scratch);
th_scope_stats scope_stats(th_scope *scope);

/* Whether every byte has this value. */
bool is_all(const void *data, size_t bytes, int value);
/* A number under `bound`, from a sequence that `state` seeds. */
size_t random_below(uint64_t *state, size_t bound);

#endif
