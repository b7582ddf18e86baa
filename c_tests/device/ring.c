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

static long grants_while(int first_token, int tokens, void (*after_each)(void)) {
  long before = on_standin() ? standin_calls_to("cuMemSetAccess") : 0;
  generate(first_token, tokens, after_each);
  return on_standin() ? standin_calls_to("cuMemSetAccess") - before : 0;
}

static void check_nothing_is_left(void) {
  for (int i = 0; i < BLOCKS; i++) check_marks(cache[i]), free_on(cache[i].at, NULL);
  CHECK_OK(th_cuda_trim(DEVICE_0, NULL));
  if (on_standin()) CHECK_EQ(standin_used_bytes(0) + standin_reserved_ranges(), 0);
  check_driver_was_not_misused();
}

CASE(ring_of_growing_blocks_takes_few_calls_and_little_memory) {
  generate(0, 10, NULL);
  CHECK_AT_MOST(grants_while(10, 100, NULL), 25);
  check_reserved_is_near_the_peak();
  check_nothing_is_left();
}

/* Grouped-query attention repeats a layer's keys and values into larger temporaries, which grow too. */
static void repeat_heads(void) {
  Marked repeated[3] = {{0}};
  static int layer;
  for (int i = 0; i < 3; i++) replace(&repeated[i], 2 * cache[layer].bytes);
  for (int i = 0; i < 3; i++) check_marks(repeated[i]), free_on(repeated[i].at, NULL);
  layer = (layer + 1) % BLOCKS;
}

CASE(ring_shares_its_view_with_larger_temporaries) {
  generate(0, 10, repeat_heads);
  CHECK_AT_MOST(grants_while(10, 60, repeat_heads), 25);
  check_reserved_is_near_the_peak();
  check_nothing_is_left();
}

CASE(ring_far_below_the_peak_makes_no_view) {
  need_standin();
  free_on(alloc_on(6 * GIB, NULL), NULL);
  CHECK_EQ(grants_while(0, 40, repeat_heads), 0);
  check_nothing_is_left();
}

CASE(temporaries_leave_survivors_in_the_order_of_their_birth) {
  enum { BYTES = 40 * MIB };
  free_on(alloc_on(GIB, NULL), NULL);
  char *previous = NULL;
  for (int layer = 0; layer < 6; layer++) {
    char *before = alloc_on(BYTES, NULL), *kept = alloc_on(BYTES, NULL), *after = alloc_on(BYTES, NULL);
    if (previous) CHECK_EQ(kept - previous, BYTES);
    free_on(before, NULL), free_on(after, NULL);
    previous = kept;
  }
}

/* What is mapped ahead of a large block must not share that block's large chunks. */
CASE(memory_beside_a_large_block_can_be_trimmed) {
  alloc_on(GIB, NULL);
  alloc_on(500 * MIB, NULL);
  CHECK_AT_MOST(GIB + 550 * MIB, stats_of(DEVICE_0).reserved);
  CHECK_OK(th_cuda_trim(DEVICE_0, NULL));
  CHECK_EQ(stats_of(DEVICE_0).reserved, GIB + 500 * MIB);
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
