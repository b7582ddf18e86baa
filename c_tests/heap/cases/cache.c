/* Cached memory is reused, shared between threads, and given back. */
#include "heap.h"

#include <semaphore.h>

CASE(cache_reuses_the_best_fit) {
  th_set_cache_limit(GIB); /* under a checker the default is 0 */
  void *blocks[] = {touched(12 * MIB), touched(8 * MIB), touched(10 * MIB), touched(6 * MIB)};
  for (size_t i = 0; i < COUNT_OF(blocks); i++) th_free(blocks[i]);
  CHECK(must_alloc(7 * MIB + MIB / 2) == blocks[1]);
  CHECK(must_alloc(9 * MIB + MIB / 2) == blocks[2]);
}

CASE(cache_does_not_spend_a_huge_block_on_a_modest_request) {
  th_free(touched(40 * MIB));
  CHECK_AT_MOST(malloc_usable_size(must_alloc(4 * MIB)), 8 * MIB + 4096);
}

CASE(cache_trim_reports_what_it_released) {
  void *list = touched_list(40 * MIB, 4 * MIB);
  long usable = live_bytes();
  free_list(&list);
  long resident = resident_bytes();
  CHECK_BETWEEN(th_trim(), 40 * MIB, usable);
  CHECK_AT_LEAST(resident - resident_bytes(), 38 * MIB);
  CHECK_EQ(th_trim(), 0);
}

static struct {
  size_t bytes_each;
  bool stay;
  sem_t done;
} turn;

static void *use_150_mib(void *unused) {
  void *list = touched_list(150 * MIB, turn.bytes_each);
  free_list(&list);
  bool stay = turn.stay;
  sem_post(&turn.done);
  while (stay) pause();
  return unused;
}

static void *trim(void *unused) {
  th_trim();
  return unused;
}

static void take_turns(size_t bytes_each) {
  long start = resident_bytes();
  turn.bytes_each = bytes_each;
  sem_init(&turn.done, 0, 0);
  for (int i = 0; i < 8; i++) {
    pthread_t thread;
    turn.stay = i % 4 != 1;
    CHECK(!pthread_create(&thread, NULL, use_150_mib, NULL));
    sem_wait(&turn.done);
    if (!turn.stay) pthread_join(thread, NULL);
  }
  CHECK_AT_MOST(peak_resident_bytes() - start, 150 * MIB * 3 / 2);
  run_threads(1, trim, NULL);
  CHECK_AT_MOST(resident_bytes() - start, SLACK);
}

CASE(cache_passes_small_blocks_between_threads) { take_turns(1000); }
CASE(cache_passes_medium_blocks_between_threads) { take_turns(80000); }
CASE(cache_passes_large_blocks_between_threads) { take_turns(5 * MIB); }

static void small_block_work(void) { th_free(touched(100)); }

static void small_tensor_work(void) { THFloatTensor_free(THFloatTensor_newWithSize2d(4, 4)); }

/* Unused blocks go after one or two seconds; the rest of the wait is for busy machines. */
static void check_cache_shrinks(size_t bytes_each, void (*work)(void)) {
  long start = resident_bytes();
  void *list = touched_list(200 * MIB, bytes_each);
  free_list(&list);
  for (int tick = 0; tick < 800 && resident_bytes() - start > SLACK; tick++) {
    for (int i = 0; i < 500; i++) work();
    usleep(10000);
  }
  CHECK_AT_MOST(resident_bytes() - start, SLACK);
}

CASE(cache_of_large_blocks_shrinks_by_itself) { check_cache_shrinks(10 * MIB, small_block_work); }
CASE(cache_of_medium_blocks_shrinks_by_itself) { check_cache_shrinks(80000, small_tensor_work); }
CASE(cache_of_small_blocks_shrinks_by_itself) { check_cache_shrinks(1000, small_block_work); }

CASE(cache_starts_no_thread) {
  void *list = touched_list(50 * MIB, MIB);
  free_list(&list);
  char line[256];
  int threads = 0;
  FILE *status = fopen("/proc/self/status", "r");
  CHECK(status);
  while (fgets(line, sizeof line, status)) sscanf(line, "Threads: %d", &threads);
  CHECK_EQ(threads, 1);
}
