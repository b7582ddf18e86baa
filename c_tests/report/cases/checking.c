/* Checking mode, from inside. tool.py checks the call stacks, and what is said at exit. */
#include "report.h"

#define CHECKING(...) (capture_stderr(), WITH_ENV("THALLOC_DEBUG=1", ##__VA_ARGS__))

CASE(checking_poisons_new_and_freed_memory) {
  CHECKING();
  volatile unsigned char *block = th_alloc(100), *zeroed = th_alloc_zeroed(MIB);
  CHECK(block[0] == 0xaa && block[99] == 0xaa && zeroed[0] == 0 && zeroed[MIB - 1] == 0);
  block[99] = 1;
  block = th_realloc((void *)block, 200);
  CHECK(block[99] == 1 && block[100] == 0xaa && block[199] == 0xaa);
  th_free((void *)block);
  CHECK(block[0] == 0xdd && block[199] == 0xdd);
}

CASE(checking_ignores_a_second_free_after_reporting_it) {
  CHECKING();
  void *block = th_alloc(100), *kept = th_alloc(100);
  THFloatTensor *tensor = THFloatTensor_newWithSize2d(3, 4);
  THFloatStorage *storage = THFloatStorage_newWithSize(5);
  for (int i = 0; i < 2; i++) th_free(block), THFloatTensor_free(tensor), THFloatStorage_free(storage);
  CHECK(!th_realloc(block, 10));
  th_trim();
  CHECK_EQ(heap_stats().live_blocks, 1);
  th_free(kept);
  CHECK_EQ(th_heap_bytes(), 0);
  CHECK_EQ(occurrences(captured_stderr(), "double free"), 3);
  CHECK_EQ(occurrences(captured_stderr(), "reallocation after free"), 1);
  CHECK_EQ(occurrences(captured_stderr(), "write after free"), 0);
}

CASE(checking_finds_an_overrun_of_one_byte_at_any_size) {
  static const size_t sizes[] = {1, 24, 5120, 5121, 100000, 80 * MIB};
  CHECKING();
  for (size_t i = 0; i < COUNT_OF(sizes); i++) {
    volatile char *block = th_alloc(sizes[i]);
    CHECK_EQ(th_usable_size((void *)block), sizes[i]);
    CHECK(sizes[i] <= 5120 || (uintptr_t)block % 64 == 0);
    block[sizes[i]] = 0;
    th_free(th_realloc((void *)block, sizes[i] + 1));
  }
  CHECK_EQ(occurrences(captured_stderr(), "overrun of a block"), COUNT_OF(sizes));
  CHECK_CONTAINS(captured_stderr(), "byte 5121 was written");
}

CASE(checking_finds_a_write_after_free_as_the_block_leaves_quarantine) {
  CHECKING("THALLOC_QUARANTINE=1M");
  volatile char *block = th_alloc(100);
  th_free(th_realloc((void *)block, 101));
  block[42] = 1;
  long before = resident_bytes();
  for (int i = 0; i < 1000; i++) th_free(th_alloc(100000));
  CHECK_AT_MOST(resident_bytes() - before, 8 * MIB);
  CHECK_CONTAINS(captured_stderr(), "write after free to a block of 100 bytes");
  CHECK_CONTAINS(captured_stderr(), "byte 42 was written");
}

/* malloc reuses the address of the block that went to free, whose guard is still on record. */
CASE(checking_loses_no_data_of_a_block_that_it_mistakes_for_another) {
  CHECKING();
  for (size_t bytes = 1; bytes < 4 * MIB; bytes += bytes / 2 + 1) {
    free(THAlloc(bytes));
    size_t longer = bytes + 64;
    char *block = THRealloc(memset(malloc(longer), 2, longer), 2 * longer);
    for (size_t i = 0; i < longer; i++) CHECK_EQ(block[i], 2);
    THFree(block);
  }
}

CASE(checking_takes_plain_malloc_blocks_and_growing_shapes) {
  CHECKING();
  for (size_t bytes = 1; bytes < 4 * MIB; bytes += bytes / 2 + 1)
    THFree(THRealloc(memset(malloc(bytes), 2, bytes), 2 * bytes));
  THFloatTensor *tensor = THFloatTensor_newWithSize1d(6);
  THFloatTensor_resize5d(tensor, 1, 2, 1, 3, 1);
  THFloatTensor_unsqueeze1d(tensor, NULL, 0);
  THFloatTensor_free(tensor);
  th_trim();
  CHECK_TEXT(captured_stderr(), "");
}

CASE(checking_grows_a_large_block_in_place) {
  CHECKING();
  char *block = NULL;
  int moves = 0;
  for (size_t bytes = MIB; bytes < 2 * MIB; bytes += 100) {
    char *grown = th_realloc(block, bytes);
    moves += grown != block;
    (block = grown)[bytes - 1] = 1;
  }
  CHECK_AT_MOST(moves, 10);
  CHECK_TEXT(captured_stderr(), "");
}

CASE(checking_can_start_late_and_not_stop) {
  capture_stderr();
  THFloatTensor *early = THFloatTensor_newWithSize1d(10);
  CHECK_OK(th_option_set("debug", "on"));
  THFloatTensor_resize5d(early, 2, 2, 2, 2, 2);
  THFloatTensor_free(early);
  CHECK_TEXT(captured_stderr(), "");
  void *block = th_alloc(10);
  th_free(block), th_free(block);
  CHECK_CONTAINS(captured_stderr(), "double free of a block of 10 bytes");
  CHECK_STATUS(th_option_set("debug", "0"), TH_ERR_UNSUPPORTED);
}
