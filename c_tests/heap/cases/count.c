/* th_heap_bytes counts the usable bytes of live blocks, exactly. */
#include "heap.h"

#include <stdatomic.h>

static long usable_in(void *list) {
  long total = 0;
  for (; list; list = *(void **)list) total += (long)malloc_usable_size(list);
  return total;
}

CASE(count_follows_each_call) {
  void *blocks[100] = {0};
  long expected = live_bytes();
  for (int step = 0; step < shrunk(50000); step++) {
    void **slot = &blocks[random_below(COUNT_OF(blocks))];
    size_t bytes = 1 + random_below((size_t)1 << random_below(23)), call = random_below(5);
    expected -= (long)malloc_usable_size(*slot);
    if (call) th_free(*slot);
    *slot = call == 0   ? th_realloc(*slot, bytes)
            : call == 1 ? th_alloc_aligned(bytes, 256)
            : call == 2 ? th_alloc_zeroed(bytes % 100000 + 1)
            : call == 3 ? THAlloc((ptrdiff_t)bytes)
                        : th_alloc(bytes);
    expected += (long)malloc_usable_size(*slot);
    CHECK_EQ(live_bytes(), expected);
  }
  th_trim();
  CHECK_EQ(live_bytes(), expected);
}

CASE(count_does_not_drift_as_tensors_change_shape) {
  THFloatTensor *tensors[50] = {0};
  long start = live_bytes();
  for (int step = 0; step < shrunk(100000); step++) {
    size_t i = random_below(COUNT_OF(tensors));
    long shape[12];
    int dimensions = 1 + (int)random_below(COUNT_OF(shape));
    for (int d = 0; d < dimensions; d++) shape[d] = 1 + (long)random_below(2);
    if (!tensors[i]) tensors[i] = THFloatTensor_newWithSize2d(1, 5);
    THFloatTensor *t = tensors[i];
    switch (random_below(5)) {
      case 0: THFloatTensor_resizeNd(t, dimensions, shape, NULL); break;
      case 1: THFloatTensor_squeeze(t, NULL); break;
      case 2: THFloatTensor_unsqueeze1d(t, NULL, 0); break;
      case 3: tensors[i] = THFloatTensor_newWithTensor(t), THFloatTensor_free(t); break;
      default: tensors[i] = NULL, THFloatTensor_free(t);
    }
  }
  CHECK(live_bytes() > start);
  for (size_t i = 0; i < COUNT_OF(tensors); i++) THFloatTensor_free(tensors[i]);
  CHECK_EQ(live_bytes(), start);
}

CASE(count_never_reads_below_zero) {
  for (int i = 0; i < 100; i++) th_free(malloc(i % 2 ? 100 : MB));
  CHECK_EQ(th_heap_bytes(), 0);
  THHeapUpdate(-100 * MB);
  CHECK_EQ(th_heap_bytes(), 0);
}

CASE(count_includes_heap_updates) {
  long start = live_bytes();
  THHeapUpdate(12345);
  CHECK_EQ(live_bytes(), start + 12345);
  THHeapUpdate(-12345);
  CHECK_EQ(live_bytes(), start);
}

static void *allocate_500_kb(void *list) {
  push(list, must_alloc(400000));
  for (int i = 0; i < 100; i++) push(list, must_alloc(1000));
  return NULL;
}

CASE(count_includes_ended_threads) {
  void *list = NULL;
  long start = live_bytes(), threads = shrunk(1000);
  for (int i = 0; i < threads; i++) run_threads(1, allocate_500_kb, &list);
  CHECK_BETWEEN(live_bytes() - start, threads * 500000, threads * 625000); /* malloc rounds up */
  CHECK_EQ(live_bytes() - start, usable_in(list));
  free_list(&list);
  CHECK_EQ(live_bytes(), start);
}

static _Atomic(void *) exchange[256];
static pthread_barrier_t quiet;

/* Most blocks are freed by another thread than the one that made them. */
static void *trade_blocks(void *unused) {
  for (int step = 0; step < shrunk(200000); step++) {
    size_t bytes = sizeof bytes + random_below(step % 64 ? 3000 : 300000);
    size_t *block = must_alloc(bytes);
    ((char *)block)[bytes - 1] = 0;
    *block = (size_t)block;
    block = atomic_exchange(&exchange[random_below(COUNT_OF(exchange))], block);
    CHECK(!block || *block == (size_t)block);
    if (block) *block = 0;
    th_free(block);
    if (step % 20011 == 0) th_trim();
  }
  pthread_barrier_wait(&quiet);
  pthread_barrier_wait(&quiet);
  return unused;
}

CASE(count_is_exact_once_threads_are_quiet) {
  pthread_t threads[4];
  long expected = live_bytes();
  pthread_barrier_init(&quiet, NULL, COUNT_OF(threads) + 1);
  for (size_t i = 0; i < COUNT_OF(threads); i++)
    CHECK(!pthread_create(&threads[i], NULL, trade_blocks, NULL));
  pthread_barrier_wait(&quiet);
  for (size_t i = 0; i < COUNT_OF(exchange); i++) expected += (long)malloc_usable_size(exchange[i]);
  CHECK_EQ(live_bytes(), expected);
  pthread_barrier_wait(&quiet);
  for (size_t i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
  CHECK_EQ(live_bytes(), expected);
}

static pthread_key_t late_key;

/* Sets the key again, so that it also runs after the library's own thread destructor. */
static void free_late(void *list) {
  void *rest = *(void **)list;
  th_free(list);
  THFloatTensor_free(THFloatTensor_newWithSize1d(10));
  pthread_setspecific(late_key, rest);
}

static void *leave_blocks_to_a_destructor(void *unused) {
  pthread_setspecific(late_key, touched_list(4 * 200, 200));
  return unused;
}

CASE(count_includes_calls_from_thread_destructors) {
  th_free(must_alloc(1));
  long start = live_bytes();
  CHECK(!pthread_key_create(&late_key, free_late));
  for (int i = 0; i < shrunk(50); i++) run_threads(4, leave_blocks_to_a_destructor, NULL);
  CHECK_EQ(live_bytes(), start);
}
