/* Blocks: contents, alignment, growth, and refusal of bad requests. */
#include "heap.h"

static const size_t sizes[] = {1,    15,   16,    17,     100,     1024,    5120,
                               5121, 8191, 40000, 131072, 1000000, 2 * MIB, 9 * MIB + 1};

static void check_block(void *block, size_t bytes) {
  CHECK(block);
  CHECK_EQ((uintptr_t)block % (bytes > ALIGNED_ABOVE ? 64 : bytes >= 16 ? 16 : 1), 0);
  CHECK_AT_LEAST(malloc_usable_size(block), bytes);
}

CASE(block_of_every_size_is_aligned_and_large_enough) {
  for (size_t bytes = 1; bytes < 300000; bytes += 1 + bytes / 2000) {
    void *block = th_alloc(bytes);
    check_block(block, bytes);
    th_free(block);
  }
}

CASE(block_contents_survive_random_traffic) {
  struct { void *data; size_t bytes; } slots[300] = {0};
  long start = live_bytes();
  for (int step = 0; step < shrunk(60000); step++) {
    unsigned i = (unsigned)random_below(COUNT_OF(slots));
    size_t bytes = 1 + random_below((size_t)1 << random_below(step % 50 ? 15 : 22));
    check_pattern(slots[i].data, slots[i].bytes, i);
    if (random_below(3)) {
      th_free(slots[i].data);
      slots[i].data = th_alloc(bytes);
    } else {
      slots[i].data = th_realloc(slots[i].data, bytes);
      CHECK(slots[i].data);
      check_pattern(slots[i].data, bytes < slots[i].bytes ? bytes : slots[i].bytes, i);
    }
    check_block(slots[i].data, bytes);
    write_pattern(slots[i].data, slots[i].bytes = bytes, i);
    if (step % 9973 == 0) th_trim();
  }
  for (size_t i = 0; i < COUNT_OF(slots); i++) th_free(slots[i].data);
  CHECK_EQ(live_bytes(), start);
}

CASE(block_zeroed_is_zero_even_when_reused) {
  for (size_t i = 0; i < COUNT_OF(sizes); i++)
    for (int round = 0; round < 3; round++) {
      char *block = th_alloc_zeroed(sizes[i]);
      check_block(block, sizes[i]);
      for (size_t at = 0; at < sizes[i]; at++)
        if (block[at]) fail("byte %zu of %zu is not zero in round %d", at, sizes[i], round);
      th_free(memset(block, 0xff, sizes[i]));
    }
}

CASE(block_aligned_to_any_power_of_two) {
  long start = live_bytes();
  for (size_t alignment = 1; alignment <= 4 * MIB; alignment *= 2)
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
      char *block = th_alloc_aligned(sizes[i], alignment);
      check_block(block, sizes[i]);
      CHECK_EQ((uintptr_t)block % alignment, 0);
      block[0] = block[sizes[i] - 1] = 1;
      th_free(block);
    }
  CHECK_EQ(live_bytes(), start);
}

CASE(block_smaller_than_its_alignment_is_aligned_without_a_cache) {
  th_set_cache_limit(0);
  for (size_t bytes = 1; bytes < 64; bytes++) CHECK_EQ((uintptr_t)th_alloc_aligned(bytes, 16) % 16, 0);
}

CASE(block_alignment_must_be_a_power_of_two) {
  CHECK(!th_alloc_aligned(100, 48));
  CHECK_MESSAGE("th_alloc_aligned");
  check_message_has_number(48);
  CHECK(!th_alloc_aligned(100, 0));
  CHECK(!th_alloc_aligned(100, (size_t)1 << 63));
}

CASE(block_sizes_near_the_top_do_not_wrap) {
  void *block = must_alloc(100);
  long before = live_bytes();
  const size_t tops[] = {SIZE_MAX, PTRDIFF_MAX};
  for (size_t i = 0; i < COUNT_OF(tops); i++)
    for (size_t below = 0; below < 8 * MIB; below = 2 * below + 1) {
      size_t bytes = tops[i] - below;
      CHECK(!th_alloc(bytes));
      CHECK(!th_alloc_zeroed(bytes));
      CHECK(!th_alloc_aligned(bytes, 4096));
      CHECK(!th_realloc(block, bytes));
    }
  CHECK_EQ(live_bytes(), before);
}

CASE(block_failed_realloc_changes_nothing) {
  for (size_t i = 0; i < COUNT_OF(sizes); i++) {
    long start = live_bytes();
    void *block = must_alloc(sizes[i]);
    write_pattern(block, sizes[i], 7);
    long before = live_bytes();
    CHECK(!th_realloc(block, IMPOSSIBLE));
    CHECK_MESSAGE("th_realloc");
    check_message_has_number(IMPOSSIBLE);
    CHECK_ERROR("not enough memory: you tried to", THRealloc(block, IMPOSSIBLE));
    CHECK_EQ(live_bytes(), before);
    check_pattern(block, sizes[i], 7);
    th_free(block);
    CHECK_EQ(live_bytes(), start);
  }
}

CASE(block_of_600_mib_under_an_address_limit) {
  must_alloc(3 * MIB);
  set_limit(RLIMIT_AS, 256 * MIB);
  long before = live_bytes();
  CHECK(!th_alloc(600 * MIB));
  CHECK_MESSAGE("th_alloc");
  check_message_has_number(600 * MIB);
  check_message_has_number(before);
  CHECK_MESSAGE("address");
  CHECK_ERROR("not enough memory: you tried to allocate", THAlloc(600 * MIB));
  CHECK_CONTAINS(trap.message, "629145600");
  CHECK_EQ(live_bytes(), before);
  touched_list(10 * MIB, 1000);
}

CASE(block_of_a_gib_and_a_byte_is_not_rounded_up) {
  th_free(must_alloc(1));
  long mapped = mapped_bytes(), start = live_bytes();
  must_alloc(GIB + 1);
  CHECK_BETWEEN(mapped_bytes() - mapped, GIB, GIB + GIB / 50);
  CHECK_BETWEEN(live_bytes() - start, GIB + 1, GIB + GIB / 50);
}

/* Copying at each step, or even at each page, would move terabytes. */
CASE(block_grows_in_tiny_steps_in_linear_time) {
  enum { STEP = 128, TOTAL = 128 * MIB };
  set_limit(RLIMIT_CPU, seconds_per_case() / 2);
  char *block = NULL;
  for (size_t have = 0; have < TOTAL; have += STEP) {
    CHECK(block = th_realloc(block, have + STEP));
    block[have] = (char)(have / STEP);
  }
  for (size_t at = 0; at < TOTAL; at += STEP) CHECK_EQ(block[at], (char)(at / STEP));
}

CASE(block_grows_from_256_to_384_mib_without_a_doubled_peak) {
  long start = resident_bytes();
  char *block = th_realloc(touched(256 * MIB), 384 * MIB);
  check_block(block, 384 * MIB);
  for (size_t at = 0; at < 256 * MIB; at += 4096) CHECK_EQ(block[at], 1);
  memset(block + 256 * MIB, 1, 128 * MIB);
  CHECK_AT_MOST(peak_resident_bytes() - start, 384 * MIB + SLACK);
}

CASE(block_goes_to_and_comes_from_libc) {
  for (size_t i = 0; i < COUNT_OF(sizes); i++) {
    free(touched(sizes[i]));
    th_free(malloc(sizes[i]));
    check_block(th_alloc(sizes[i]), sizes[i]); /* an unaligned block must not come back */

    void *block = malloc(sizes[i]);
    write_pattern(block, sizes[i], 3);
    block = th_realloc(block, sizes[i] + 1);
    check_block(block, sizes[i] + 1);
    check_pattern(block, sizes[i], 3);
  }
}
