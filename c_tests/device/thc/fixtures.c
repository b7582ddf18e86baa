#include "thc_fixtures.h"

THCState *state;

void before_each_case(void) {
  install_trap(fail_on_stray_error);
  use_device(0);
  THCudaInit(state = THCState_alloc());
}

THCudaTensor *counting(long rows, long columns) {
  THFloatTensor *host = THFloatTensor_newWithSize2d(rows, columns);
  THCudaTensor *tensor = THCudaTensor_newWithSize2d(state, rows, columns);
  for (long at = 0; at < rows * columns; at++) THFloatTensor_data(host)[at] = (float)at;
  THCudaTensor_copyFloat(state, tensor, host);
  THFloatTensor_free(host);
  return tensor;
}

void check_floats(THCudaTensor *tensor, const float *expected, long count) {
  THFloatTensor *host = THFloatTensor_newWithSize1d(count);
  THFloatTensor_copyCuda(state, host, tensor);
  for (long at = 0; at < count; at++)
    if (THFloatTensor_get1d(host, at) != expected[at])
      fail("element %ld is %g, not %g", at, THFloatTensor_get1d(host, at), expected[at]);
  THFloatTensor_free(host);
}

size_t device_blocks(void) { return stats_of(DEVICE_0).live_blocks; }
