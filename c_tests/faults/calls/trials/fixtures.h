// Objects for trials. Each is in the current place, filled with known values, and held.
#pragma once

#include "../engine/engine.h"

// Large enough that a device's cache must ask for more memory.
constexpr long LARGE = 600000;

long *list(long a, long b = 0, long c = 0, long d = 0);
long *ones();  // 20 of them, the last a 2: more dimensions than fit any small array
float *some_floats();  // 24, which outlive the trial

template <class Stats> Stats *sized() {
  static Stats stats;
  stats.size = sizeof stats;
  return &stats;
}

th_storage *storage(long count = 24, th_dtype dtype = TH_DTYPE_FLOAT);
th_tensor *matrix(th_dtype dtype = TH_DTYPE_FLOAT);  // 4 by 6
th_tensor *transposed();
th_tensor *host_matrix(th_dtype dtype = TH_DTYPE_FLOAT);

THLongStorage *shape(long a, long b = 0, long c = 0);
THFloatStorage *old_storage(long count = 24);
THFloatTensor *old_matrix();
THFloatTensor *old_transposed();
THFloatTensor *old_empty();

extern const Kind heap_block, own_block;  // for th_free, and for free
float *floats_to_give(const Kind &kind, void *block);  // fills in 24
const char *file_of(long bytes);                        // or with -1, the name of none
