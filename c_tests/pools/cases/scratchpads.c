#include "pools.h"

CASE(scratch_estimate_is_exact) {
  size_t total = 0, sizes[] = {10, 100, 0, 1000, 3}, alignments[] = {1, 0, 8, 256, 2};
  for (int i = 0; i < 5; i++) CHECK_OK(th_scratch_estimate(&total, sizes[i], alignments[i]));
  CHECK_EQ(total, 1259);
  th_scratch *scratch = new_scratch(total);
  for (int i = 0; i < 5; i++) CHECK(th_scratch_take(scratch, sizes[i], alignments[i]));
  CHECK(scratch_stats(scratch).used_bytes == total && scratch_stats(scratch).overflows == 0);
}

CASE(scratch_serves_overflow_and_regrows_freeing_first) {
  th_scratch *scratch = new_scratch(600 * MIB);
  th_set_limit(GIB);
  CHECK(th_scratch_take(scratch, 600 * MIB, 0) && th_scratch_take(scratch, 300 * MIB, 0));
  CHECK_EQ(scratch_stats(scratch).overflow_bytes, 300 * MIB);
  CHECK_OK(th_scratch_reset(scratch));
  th_scratch_stats stats = scratch_stats(scratch);
  CHECK(stats.capacity == 900 * MIB && stats.overflow_bytes == 0 && stats.used_bytes == 0);
  CHECK_OK(th_scratch_trim(scratch));
  CHECK_OK(th_scratch_reset(scratch));
  CHECK_EQ(th_heap_bytes(), 0);
}

CASE(scratch_stays_valid_when_memory_runs_out) {
  th_scratch *scratch = new_scratch(MIB);
  char *first = th_scratch_take(scratch, 100, 1);
  th_set_limit(4 * MIB);
  CHECK(!th_scratch_take(scratch, 8 * MIB, 1));
  CHECK_MESSAGE("8388608");
  CHECK(th_scratch_take(scratch, 1, 1) == first + 100);
  CHECK(th_scratch_take(scratch, 2 * MIB, 1));
  th_set_limit(MIB);
  CHECK_STATUS(th_scratch_reset(scratch), TH_ERR_NO_MEMORY);
  CHECK_EQ(scratch_stats(scratch).capacity, 0);
  CHECK(th_scratch_take(scratch, 100, 1));
}

CASE(scratch_refuses_bad_sizes_and_alignments) {
  th_scratch *scratch = new_scratch(1024);
  size_t total = 100, bad[][2] = {{1, 3}, {1, 384}, {1, SIZE_MAX},
                                  {SIZE_MAX, 1}, {SIZE_MAX - 50, 64}, {SIZE_MAX / 2, 4096}};
  CHECK(th_scratch_take(scratch, 1, 1));
  for (size_t i = 0; i < COUNT_OF(bad); i++) {
    CHECK(!th_scratch_take(scratch, bad[i][0], bad[i][1]));
    CHECK_MESSAGE(i < 3 ? "power of two" : "overflow");
    CHECK_STATUS(th_scratch_estimate(&total, bad[i][0], bad[i][1]),
                 i < 3 ? TH_ERR_INVALID : TH_ERR_OVERFLOW);
  }
  CHECK_STATUS(th_scratch_reserve(scratch, SIZE_MAX), TH_ERR_OVERFLOW);
  CHECK_STATUS(th_scratch_reserve(scratch, 2048), TH_ERR_BUSY);
  CHECK(total == 100 && scratch_stats(scratch).used_bytes == 1);
}

CASE(scratch_refuses_bad_marks) {
  th_scratch *scratch = new_scratch(1024), *other = new_scratch(1024);
  th_scratch_position early, late;
  CHECK_OK(th_scratch_mark(scratch, &early));
  CHECK(th_scratch_take(scratch, 100, 0));
  CHECK_OK(th_scratch_mark(scratch, &late));
  CHECK_STATUS(th_scratch_rewind(other, early), TH_ERR_INVALID);
  CHECK_OK(th_scratch_rewind(scratch, early));
  CHECK_STATUS(th_scratch_rewind(scratch, late), TH_ERR_OUT_OF_RANGE);
  CHECK_OK(th_scratch_reset(scratch));
  CHECK_FAILS(th_scratch_rewind(scratch, early), TH_ERR_INVALID, "reset");
}

CASE(scratch_macro_is_safe_with_any_handle_and_any_number_of_pads) {
  enum { COUNT = 600 }; /* more than the macro's table holds */
  th_scratch *pads[COUNT], *stale[COUNT];
  for (int i = 0; i < COUNT; i++) stale[i] = new_scratch(256);
  for (int i = 0; i < COUNT; i++) CHECK_OK(th_scratch_destroy(stale[i]));
  CHECK(!th_scratch_take(NULL, 1, 1));
  for (int i = 0; i < COUNT; i++) pads[i] = new_scratch(256);
  for (int i = 0; i < COUNT; i++) {
    CHECK(!th_scratch_take(stale[i], 1, 1) && !th_scratch_take((th_scratch *)&pads[i], 1, 1));
    CHECK_STATUS(th_scratch_destroy(stale[i]), TH_ERR_BAD_HANDLE);
    CHECK(th_scratch_take(pads[i], 1 + i % 200, 1));
  }
  for (int i = 0; i < COUNT; i++) CHECK_EQ(scratch_stats(pads[i]).used_bytes, 1 + i % 200);
}

enum { STEPS = 400 };

/* The model is a stack of pieces, each with the mark before it. */
static void run_randomly(th_scratch *scratch, uint64_t seed, size_t *estimate) {
  struct {
    th_scratch_position mark;
    size_t total_before, bytes;
    char *data;
  } stack[STEPS], *top = stack;
  size_t total = 0;
  for (int step = 0; step < STEPS; step++) {
    if (top > stack && random_below(&seed, 6) == 0) {
      top -= 1 + random_below(&seed, top - stack < 8 ? top - stack : 8);
      CHECK_OK(th_scratch_rewind(scratch, top->mark));
      total = top->total_before;
      continue;
    }
    size_t alignment = 1 << random_below(&seed, 12);
    top->bytes = random_below(&seed, 1 << random_below(&seed, 15));
    top->total_before = total;
    CHECK_OK(th_scratch_mark(scratch, &top->mark));
    top->data = step % 2 ? th_scratch_take(scratch, top->bytes, alignment)
                         : (th_scratch_take)(scratch, top->bytes, alignment);
    CHECK(top->data && (uintptr_t)top->data % alignment == 0);
    memset(top->data, top - stack, top->bytes);
    CHECK_OK(th_scratch_estimate(&total, top++->bytes, alignment));
    if (total > *estimate) *estimate = total;
  }
  while (top > stack) top--, CHECK(is_all(top->data, top->bytes, top - stack));
  CHECK_OK(th_scratch_reset(scratch));
}

CASE(scratch_follows_its_model) {
  for (uint64_t seed = 0; seed < (uint64_t)shrunk(300); seed++) {
    size_t estimate = 0;
    th_scratch *learning = new_scratch(seed * 100);
    run_randomly(learning, seed, &estimate);
    th_scratch_stats first = scratch_stats(learning);
    CHECK_BETWEEN(first.high_water, estimate, estimate + 256 * first.overflows);
    run_randomly(learning, seed, &estimate);
    CHECK_EQ(scratch_stats(learning).overflows, first.overflows);

    th_scratch *planned = new_scratch(estimate);
    run_randomly(planned, seed, &estimate);
    CHECK_EQ(scratch_stats(planned).overflows, 0);
    CHECK_OK(th_scratch_destroy(learning));
    CHECK_OK(th_scratch_destroy(planned));
  }
  CHECK_EQ(th_heap_bytes(), 0);
}
