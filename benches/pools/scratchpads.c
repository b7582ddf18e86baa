/* Runs of pieces of mixed sizes. The reset that ends each run is part of the time. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_PIECES = 1024, ALIGNMENT = 16 };

static void *(*mi_malloc)(size_t);
static void (*mi_free)(void *);
static th_scratch *scratch;
static size_t sizes[MOST_PIECES];
static int pieces;

static long take_inline(long operations) {
  th_scratch *pad = scratch;
  for (long run = operations / pieces; run > 0; run--) {
    for (int i = 0, count = pieces; i < count; i++) USE(th_scratch_take(pad, sizes[i], ALIGNMENT));
    must(th_scratch_reset(pad));
  }
  return operations / pieces * pieces;
}

static long take_by_call(long operations) {
  th_scratch *pad = scratch;
  for (long run = operations / pieces; run > 0; run--) {
    for (int i = 0, count = pieces; i < count; i++)
      USE((th_scratch_take)(pad, sizes[i], ALIGNMENT));
    must(th_scratch_reset(pad));
  }
  return operations / pieces * pieces;
}

static long malloc_all_then_free(long operations) {
  static void *blocks[MOST_PIECES];
  for (long run = operations / pieces; run > 0; run--) {
    for (int i = 0, count = pieces; i < count; i++) blocks[i] = mi_malloc(sizes[i]);
    for (int i = pieces; i-- > 0;) mi_free(blocks[i]);
  }
  return operations / pieces * pieces;
}

static void time_runs(const char *name, int count, size_t largest, Workload ours) {
  size_t total = 0;
  pieces = count;
  srand(1);
  for (int i = 0; i < pieces; i++) {
    sizes[i] = 1 + (size_t)rand() % largest;
    must(th_scratch_estimate(&total, sizes[i], ALIGNMENT));
  }
  must(th_scratch_new(TH_MEMORY_HOST, &scratch));
  must(th_scratch_reserve(scratch, total));
  compare(name, ours, malloc_all_then_free);
  must(th_scratch_destroy(scratch));
}

void time_scratchpads(const char *mimalloc) {
  mi_malloc = peer_function(mimalloc, "mi_malloc");
  mi_free = peer_function(mimalloc, "mi_free");
  int (*mi_version)(void) = peer_function(mimalloc, "mi_version");
  printf("A scratchpad's piece, and malloc and free in mimalloc (version %d)\n", mi_version());
  time_runs("runs of 8 pieces, up to 256 bytes", 8, 256, take_inline);
  time_runs("runs of 64 pieces, up to 256 bytes", 64, 256, take_inline);
  time_runs("runs of 1,024 pieces, up to 256 bytes", 1024, 256, take_inline);
  time_runs("runs of 64 pieces, up to 64 KiB", 64, 64 << 10, take_inline);
  time_runs("runs of 64, up to 256 bytes, not inlined", 64, 256, take_by_call);
}
