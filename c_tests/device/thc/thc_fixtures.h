/* What the cases for libthalloc_thc share. Each starts with `state` started, on device 0. */
#ifndef THC_FIXTURES_H
#define THC_FIXTURES_H

#include "device.h"
#include "trap.h"

#include <THC/THCS.h>

extern THCState *state;

THCudaTensor *counting(long rows, long columns); /* 0, 1, 2, ... */
void check_floats(THCudaTensor *tensor, const float *expected, long count);
size_t device_blocks(void);

#define CHECK_FLOATS(tensor, ...) check_floats(tensor, (float[]){__VA_ARGS__}, COUNT_OF(((float[]){__VA_ARGS__})))

#endif
