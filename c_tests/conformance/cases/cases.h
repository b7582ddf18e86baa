/* What the scenarios share. Each runs in its own process, so none has to clean up. */
#ifndef CASES_H
#define CASES_H

#include "harness.h" /* include this header first */

#include "../common/abi.h"
#include "trap.h"

#define HUGE_SIZE (1L << 56) /* no machine has this much, yet eight times it does not overflow */

/* Most scenarios use one element type; the walk covers all eight. */
#define FS (S[FLOAT])
#define FT (T[FLOAT])

/* A LongStorage argument, e.g. LONGS(2, 3). */
#define LONGS(...) \
  (&(Storage){.data = (long[]){__VA_ARGS__}, \
              .size = sizeof((long[]){__VA_ARGS__}) / sizeof(long), \
              .allocator = THDefaultAllocator})

/* Freed blocks may sit in a cache, so a leak is judged by growth over many rejected calls.
 * Even the smallest malloc chunk is over 15 bytes. */
#define CHECK_NO_LEAK(call) \
  do { \
    long baseline = 0; \
    for (long repeat = -LEAK_REPEATS / 200; repeat < LEAK_REPEATS; repeat++) { \
      if (repeat == 0) baseline = bytes_in_use(); \
      CHECK_REJECTED(call); \
    } \
    long growth = (bytes_in_use() - baseline) / LEAK_REPEATS; \
    if (growth >= 15) fail("leaks about %ld bytes per call: %s", growth, #call); \
  } while (0)

/* fixtures.c */
/* Resident bytes. In a shrunk run it is thalloc's exact count, which needs fewer repeats. */
long bytes_in_use(void);
#define LEAK_REPEATS (shrinkage() > 1 ? 200 : 200000)

typedef struct {
  int mallocs, reallocs, frees;
  void *last_freed;
  bool refuse; /* longjmp out instead of allocating */
} Calls;

extern Allocator counting, counting_without_realloc; /* their context is a Calls */

void check_shape(const Tensor *t, const char *expected); /* e.g. "2x3/3,1+0" */
Tensor *numbered(long rows, long columns); /* a Float matrix holding 0, 1, 2, ... */
float *floats(const Storage *s);
void count_call(void *counter); /* a GC handler that increments an int */

#endif
