#include "pools.h"

th_pool *new_pool(th_memory memory, th_pool_options options) {
  th_pool *pool;
  CHECK_OK(th_pool_new("test", memory, &options, &pool));
  return pool;
}

th_tensor *acquire(th_pool *pool, int64_t bytes) {
  th_tensor *tensor;
  CHECK_OK(th_pool_acquire(pool, TH_DTYPE_BYTE, 1, &bytes, &tensor));
  return tensor;
}

th_tensor *new_tensor(int64_t bytes) {
  th_tensor *tensor;
  CHECK_OK(th_tensor_new(TH_DTYPE_BYTE, 1, &bytes, TH_MEMORY_HOST, &tensor));
  return tensor;
}

th_tensor *view_of(th_tensor *tensor) {
  th_tensor *view;
  CHECK_OK(th_tensor_reshape(tensor, SIZES(-1), &view));
  return view;
}

th_scratch *new_scratch(size_t reserved) {
  th_scratch *scratch;
  CHECK_OK(th_scratch_new(TH_MEMORY_HOST, &scratch));
  CHECK_OK(th_scratch_reserve(scratch, reserved));
  return scratch;
}

th_scope *open_scope(uint32_t flags) {
  th_scope *scope;
  CHECK_OK(th_scope_open(flags, &scope));
  return scope;
}

#define STATS_OF(kind) \
  th_##kind##_stats kind##_stats(th_##kind *object) { \
    th_##kind##_stats stats = {.size = sizeof stats}; \
    CHECK_OK(th_##kind##_get_stats(object, &stats)); \
    return stats; \
  }

STATS_OF(pool)
STATS_OF(scratch)
STATS_OF(scope)

bool is_all(const void *data, size_t bytes, int value) {
  const unsigned char *first = data;
  return !bytes || (*first == (unsigned char)value && !memcmp(first, first + 1, bytes - 1));
}

size_t random_below(uint64_t *state, size_t bound) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (*state >> 33) % bound;
}
