/* pairs PRELOAD_LIBRARY [THC_LIBRARY]: the host time of a cached device allocation and its free. */
#include <cuda.h>
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <thalloc.h>
#include <time.h>

#include "preload/thc.h"

enum { PAIRS = 20000, ROUNDS = 100, MOST_LIVE = 1000 };

/* With no table, it is the native API. */
typedef struct {
  const char *name;
  THCDeviceAllocator *table;
  void *stream;
  double best;
} Contender;

typedef struct {
  const char *name;
  int live;
  double least, most;
} Pattern;

static size_t sizes[PAIRS];
static int slots[PAIRS];

static void require(bool condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "error: %s\n", what);
  exit(1);
}

static THCDeviceAllocator *load(const char *path) {
  void *library = dlopen(path, RTLD_LAZY);
  THCDeviceAllocator *(*get)(void) = library ? dlsym(library, "THCCachingAllocator_get") : NULL;
  require(get, dlerror());
  return get();
}

static inline void *allocate(const Contender *c, size_t bytes) {
  void *block = NULL;
  if (c->table) c->table->malloc(c->table->state, &block, bytes, c->stream);
  else block = th_cuda_alloc(bytes, 0, c->stream);
  require(block, "an allocation failed");
  return block;
}

static inline void release(const Contender *c, void *block) {
  if (c->table) c->table->free(c->table->state, block);
  else th_cuda_free(block, 0, 0, c->stream);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static double nanoseconds_per_pair(const Contender *c, int live) {
  void *blocks[MOST_LIVE];
  for (int i = 0; i < live; i++) blocks[i] = allocate(c, sizes[i]);
  double start = now();
  for (int i = 0; i < PAIRS; i++) {
    release(c, blocks[slots[i]]);
    blocks[slots[i]] = allocate(c, sizes[i]);
  }
  double elapsed = now() - start;
  for (int i = 0; i < live; i++) release(c, blocks[i]);
  return elapsed / PAIRS;
}

static void compare(Pattern pattern, Contender *contenders, int count, bool has_peer) {
  for (int i = 0; i < PAIRS; i++) {
    sizes[i] = pattern.least * pow(pattern.most / pattern.least, drand48());
    slots[i] = lrand48() % pattern.live;
  }
  for (int round = 0; round < ROUNDS; round++)
    for (Contender *c = contenders; c < contenders + count; c++) {
      double time = nanoseconds_per_pair(c, pattern.live);
      if (round == 0 || time < c->best) c->best = time;
    }
  printf("\n%s\n", pattern.name);
  for (Contender *c = contenders; c < contenders + count; c++) {
    printf("  %-26s %7.1f ns", c->name, c->best);
    if (has_peer) printf("  %5.2f times THC's speed", contenders[count - 1].best / c->best);
    printf("\n");
  }
}

int main(int argc, char **argv) {
  CUcontext context;
  void *adopted, *other;
  require(argc == 2 || argc == 3, "usage: pairs PRELOAD_LIBRARY [THC_LIBRARY]");
  require(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context), "no CUDA device");
  require(!th_cuda_stream_create(0, CU_STREAM_NON_BLOCKING, 0, &adopted) && !th_cuda_stream_adopt(adopted) &&
              !th_cuda_stream_create(0, CU_STREAM_NON_BLOCKING, 0, &other),
          "no stream");
  bool has_peer = argc == 3;
  Contender contenders[] = {{"thalloc, legacy stream", NULL, NULL, 0},
                            {"thalloc, adopted stream", NULL, adopted, 0},
                            {"thalloc, any other stream", NULL, other, 0},
                            {"thalloc, preloaded", load(argv[1]), NULL, 0},
                            {"THC", has_peer ? load(argv[2]) : NULL, NULL, 0}};
  Pattern patterns[] = {{"One block of 4 KiB", 1, 4096, 4096},
                        {"One block of 8 MiB", 1, 8 << 20, 8 << 20},
                        {"20 live blocks of 256 B to 1 MiB", 20, 256, 1 << 20},
                        {"1,000 live blocks of 256 B to 8 MiB", MOST_LIVE, 256, 8 << 20}};
  for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
    compare(patterns[i], contenders, 4 + has_peer, has_peer);
}
