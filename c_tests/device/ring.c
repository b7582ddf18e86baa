/* A key-value cache: blocks that replace each other in turn, each a little larger than the last. */
#include "device.h"

enum { BLOCKS = 8, MARK_EVERY = 2 * MIB };

typedef struct {
  char *at;
  size_t bytes;
  uint32_t mark;
} Marked;

static Marked cache[BLOCKS];

static void check_marks(Marked block) {
  for (size_t offset = 0; offset < block.bytes; offset += MARK_EVERY)
    CHECK_EQ(read_word(block.at + offset, NULL), block.mark);
  CHECK_EQ(read_word(block.at + block.bytes - 4, NULL), block.mark);
}

static void replace(Marked *old, size_t bytes) {
  static uint32_t marks;
  Marked fresh = {alloc_on(bytes, NULL), bytes, ++marks};
  for (size_t offset = 0; offset < bytes; offset += MARK_EVERY) queue_fill(fresh.at + offset, fresh.mark, 1, NULL);
  queue_fill(fresh.at + bytes - 4, fresh.mark, 1, NULL);
  if (old->at) check_marks(*old), free_on(old->at, NULL);
  *old = fresh;
}

static void generate(int first_token, int tokens, void (*after_each)(void)) {
  use_device(0);
  for (int token = first_token; token < first_token + tokens; token++)
    for (int i = 0; i < BLOCKS; i++) {
      char *temporary = alloc_on(3 * MIB, NULL);
      replace(&cache[i], 150 * MIB + token * (MIB / 4));
      free_on(temporary, NULL);
      if (after_each) after_each();
    }
}

static void check_nothing_is_left(void) {
  for (int i = 0; i < BLOCKS; i++) check_marks(cache[i]), free_on(cache[i].at, NULL);
  CHECK_OK(th_cuda_trim(DEVICE_0, NULL));
  if (on_standin()) CHECK_EQ(standin_used_bytes(0) + standin_reserved_ranges(), 0);
  check_driver_was_not_misused();
}

CASE(ring_of_growing_blocks_takes_few_calls_and_little_memory) {
  generate(0, 10, NULL);
  long grants = on_standin() ? standin_calls_to("cuMemSetAccess") : 0;
  generate(10, 100, NULL);
  if (on_standin()) CHECK_AT_MOST(standin_calls_to("cuMemSetAccess") - grants, 25);
  check_reserved_is_near_the_peak();
  check_nothing_is_left();
}

/* A view maps more than its block needs, and a chunk lasts for as long as anything maps it. */
static void trim_now_and_then(void) {
  static int calls;
  if (++calls % 29) return;
  CHECK_OK(th_cuda_trim(DEVICE_0, NULL));
  if (on_standin()) CHECK_EQ(standin_used_bytes(0), stats_of(DEVICE_0).reserved);
}

CASE(ring_gives_back_all_that_a_trim_counts) {
  generate(0, 80, trim_now_and_then);
  check_nothing_is_left();
}

static void fail_in_a_trim(void) {
  static int calls;
  if (++calls % 13) return;
  standin_fail_at(1 + calls / 13 % 17, CUDA_ERROR_UNKNOWN);
  th_status status = th_cuda_trim(DEVICE_0, NULL);
  if (!standin_failed_call()) CHECK_OK(status);
  standin_fail_at(0, 0);
}

CASE(ring_survives_trims_that_fail_part_way) {
  need_standin();
  generate(0, 60, fail_in_a_trim);
  check_nothing_is_left();
}

CASE(ring_does_not_grow_to_an_earlier_peak) {
  free_on(alloc_on(8 * GIB, NULL), NULL);
  CHECK_OK(th_cuda_trim(DEVICE_0, NULL));
  generate(0, 20, NULL);
  CHECK_AT_MOST(stats_of(DEVICE_0).reserved, 2 * (BLOCKS + 1) * 155 * MIB);
  check_nothing_is_left();
}

CASE(ring_goes_on_when_the_device_is_full) {
  shrink_device((BLOCKS + 1) * 160 * MIB * 103 / 100);
  generate(0, 40, NULL);
  check_nothing_is_left();
}
