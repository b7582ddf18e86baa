/* Acquire and release of float tensors, whose elements are not touched. */
#include "bench.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_SHAPES = 32, MOST_BUSY = 100000 };

static void *(*legacy_new)(long, long);
static void (*legacy_free)(void *);
static th_pool *pool;
static int64_t shapes[MOST_SHAPES][2];
static int shape_count, busy_count;
static th_tensor *busy[MOST_BUSY];

static long acquire_and_release(long operations) {
  th_tensor *tensors[MOST_SHAPES];
  th_status status = TH_OK;
  for (long round = operations / shape_count; round > 0; round--) {
    for (int i = 0; i < shape_count; i++)
      status |= th_pool_acquire(pool, TH_DTYPE_FLOAT, 2, shapes[i], &tensors[i]);
    for (int i = 0; i < shape_count; i++) status |= th_pool_release(pool, tensors[i]);
  }
  must(status);
  return operations / shape_count * shape_count;
}

static long new_and_free(long operations) {
  void *tensors[MOST_SHAPES];
  for (long round = operations / shape_count; round > 0; round--) {
    for (int i = 0; i < shape_count; i++) tensors[i] = legacy_new(shapes[i][0], shapes[i][1]);
    for (int i = 0; i < shape_count; i++) legacy_free(tensors[i]);
  }
  return operations / shape_count * shape_count;
}

/* Replaces the oldest busy tensor, over and over. */
static long replace_oldest(long operations) {
  for (long done = 0, i = 0; done < operations; done++, i = i + 1 < busy_count ? i + 1 : 0) {
    must(th_pool_release(pool, busy[i]));
    must(th_pool_acquire(pool, TH_DTYPE_FLOAT, 2, shapes[0], &busy[i]));
  }
  return operations;
}

static Workload shared_workload;

static void *run_half(void *operations) {
  return (void *)shared_workload((long)operations / 2);
}

static long on_two_threads(Workload workload, long operations) {
  pthread_t other;
  void *done;
  shared_workload = workload;
  if (pthread_create(&other, NULL, run_half, (void *)operations)) abort();
  long own = workload(operations / 2);
  pthread_join(other, &done);
  return own + (long)done;
}

static long share_the_pool(long operations) {
  return on_two_threads(acquire_and_release, operations);
}

static long share_libth(long operations) {
  return on_two_threads(new_and_free, operations);
}

/* A new pool, and `count` shapes whose rows grow from `rows`. */
static void start(uint32_t policy, int count, long rows, long columns) {
  if (pool) must(th_pool_destroy(pool));
  th_pool_options options = {.size = sizeof options, .policy = policy};
  must(th_pool_new("bench", TH_MEMORY_HOST, &options, &pool));
  for (shape_count = 0; shape_count < count; shape_count++) {
    shapes[shape_count][0] = rows + shape_count;
    shapes[shape_count][1] = columns;
  }
}

static void time_shapes(const char *name, uint32_t policy, int count, long rows, long columns) {
  start(policy, count, rows, columns);
  compare(name, acquire_and_release, legacy_new ? new_and_free : NULL);
}

/* The steady state of a loop over changing inputs: each buffer is larger than its tensor. */
static void time_loose_fits(void) {
  start(TH_POOL_BY_SIZE, MOST_SHAPES, 100, 16);
  acquire_and_release(MOST_SHAPES);
  for (int i = 0; i < shape_count; i++) shapes[i][0] = 1 + i;
  compare("32 shapes, in buffers left by larger ones", acquire_and_release,
          legacy_new ? new_and_free : NULL);
}

static void time_among_busy(int count) {
  char name[64];
  start(TH_POOL_BY_SIZE, 1, 4, 16);
  for (busy_count = 0; busy_count < count; busy_count++)
    must(th_pool_acquire(pool, TH_DTYPE_FLOAT, 2, shapes[0], &busy[busy_count]));
  snprintf(name, sizeof name, "one more beside %d busy", count);
  compare(name, acquire_and_release, NULL);
  snprintf(name, sizeof name, "replace the oldest of %d busy", count);
  compare(name, replace_oldest, NULL);
}

void time_pools(const char *libth) {
  if (libth) {
    legacy_new = peer_function(libth, "THFloatTensor_newWithSize2d");
    legacy_free = peer_function(libth, "THFloatTensor_free");
  }
  printf("A pool's acquire and release%s\n", libth ? ", and libTH's new and free" : "");
  time_shapes("4 x 16, by size", TH_POOL_BY_SIZE, 1, 4, 16);
  time_shapes("4 x 16, by shape", TH_POOL_BY_SHAPE, 1, 4, 16);
  time_shapes("64 x 256, by size", TH_POOL_BY_SIZE, 1, 64, 256);
  time_shapes("1,024 x 1,024, by size", TH_POOL_BY_SIZE, 1, 1024, 1024);
  time_shapes("32 shapes from 1 x 16 at once, by size", TH_POOL_BY_SIZE, 32, 1, 16);
  time_shapes("32 shapes from 1 x 16 at once, by shape", TH_POOL_BY_SHAPE, 32, 1, 16);
  time_loose_fits();
  for (int count = 10; count <= MOST_BUSY; count *= 100) time_among_busy(count);
  /* Last, as glibc's malloc slows down for good once a process has had two threads. */
  start(TH_POOL_BY_SIZE, 1, 4, 16);
  compare("4 x 16, two threads on one pool", share_the_pool, legacy_new ? share_libth : NULL);
  must(th_pool_destroy(pool));
}
