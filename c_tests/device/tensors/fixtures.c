#include "fixtures.h"

int every_memory(th_memory memories[MOST_MEMORIES]) {
  int count = 0, devices;
  CHECK_OK(th_cuda_device_count(&devices));
  memories[count++] = TH_MEMORY_HOST;
  memories[count++] = TH_MEMORY_PINNED;
  memories[count++] = TH_MEMORY_MANAGED;
  memories[count++] = DEVICE_0;
  if (devices > 1) memories[count++] = DEVICE_1;
  for (mock_kind kind = MINIMAL; kind <= DECLINING; kind++) memories[count++] = new_mock(kind)->memory;
  return count;
}

size_t live_blocks(th_memory memory) {
  th_device_stats stats = {.size = sizeof stats};
  if (memory == TH_MEMORY_HOST) return th_heap_bytes();
  if (TH_MEMORY_KIND(memory) != TH_MEMORY_CUSTOM) return stats_of(memory).live_blocks;
  CHECK_OK(th_device_get_stats(memory, &stats));
  return stats.live_blocks;
}

void release(th_tensor *tensor) { CHECK_OK(th_tensor_release(tensor)); }

th_tensor *new_tensor(th_dtype dtype, th_memory memory, int32_t dims, const int64_t *sizes) {
  th_tensor *tensor;
  CHECK_OK(th_tensor_new(dtype, dims, sizes, memory, &tensor));
  return tensor;
}

th_tensor *tensor_of(th_dtype dtype, th_memory memory, const double *values, int32_t dims, const int64_t *sizes) {
  th_tensor *host, *tensor;
  CHECK_OK(th_tensor_borrow(TH_DTYPE_DOUBLE, (void *)values, dims, sizes, NULL, TH_MEMORY_HOST, TH_READ_ONLY, &host));
  CHECK_OK(th_tensor_convert(host, dtype, memory, &tensor));
  release(host);
  return tensor;
}

th_tensor *counting(th_memory memory, int32_t dims, const int64_t *sizes) {
  th_tensor *host = new_tensor(TH_DTYPE_FLOAT, TH_MEMORY_HOST, dims, sizes), *tensor;
  float *values = th_tensor_data(host);
  for (int64_t at = 0, count = th_tensor_count(host); at < count; at++) values[at] = (float)at;
  CHECK_OK(th_tensor_convert(host, TH_DTYPE_FLOAT, memory, &tensor));
  release(host);
  return tensor;
}

/* Element i must be expected[i], or with no array, first + i * step. */
static void check_elements(const th_tensor *tensor, const double *expected, double first, double step) {
  th_tensor *host;
  CHECK_OK(th_tensor_convert(tensor, TH_DTYPE_DOUBLE, TH_MEMORY_HOST, &host));
  const double *values = th_tensor_data(host);
  for (int64_t at = 0, count = th_tensor_count(host); at < count; at++) {
    double wanted = expected ? expected[at] : first + (double)at * step;
    if (values[at] != wanted)
      fail("element %ld in memory %#x is %g, not %g", at, th_tensor_memory(tensor), values[at], wanted);
  }
  release(host);
}

void check_values(const th_tensor *tensor, const double *expected, int64_t count) {
  CHECK_EQ(th_tensor_count(tensor), count);
  check_elements(tensor, expected, 0, 0);
}

void check_all(const th_tensor *tensor, double expected) { check_elements(tensor, NULL, expected, 0); }
void check_counting(const th_tensor *tensor) { check_elements(tensor, NULL, 0, 1); }

int64_t below(int64_t bound) {
  static _Thread_local unsigned short seed[3] = {1, 2, 3};
  return nrand48(seed) % bound;
}
