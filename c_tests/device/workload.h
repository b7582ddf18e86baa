/* A random program over several streams, in which any early reuse of a block corrupts data. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include "device.h"

typedef struct {
  unsigned seed;
  int steps;
  uint32_t flags;     /* for th_cuda_block_new */
  bool shares_device; /* with other threads, so the device's totals are not checked */
  /* If not 0, that one of the driver calls made by thalloc fails with `fault`. */
  long failing_call;
  CUresult fault;
} Workload;

/* Fails the case on corrupt data, a leak or a changed context. False if `failing_call` never came. */
bool run_workload(Workload workload);

#endif
