/* Pools, buffers and scratchpads in each kind of memory. */
#include "fixtures.h"

static th_tensor *floats_at(void *data, int64_t count, th_memory memory) {
  th_tensor *tensor;
  CHECK_OK(th_tensor_borrow(TH_DTYPE_FLOAT, data, DIMS(count), NULL, memory, TH_READ_WRITE, &tensor));
  return tensor;
}

static void check_nothing_is_live(th_memory memory) {
  if (memory != TH_MEMORY_HOST) CHECK_EQ(live_blocks(memory), 0);
}

CASE(pool_reuses_its_blocks_in_every_memory) {
  th_memory memories[MOST_MEMORIES];
  for (int at = every_memory(memories); at--;) {
    th_pool *pool;
    th_tensor *first, *second, *source = counting(TH_MEMORY_HOST, DIMS(30, 40));
    CHECK_OK(th_pool_new("frames", memories[at], NULL, &pool));
    CHECK_OK(th_pool_acquire(pool, TH_DTYPE_FLOAT, DIMS(30, 40), &first));
    CHECK_OK(th_pool_acquire(pool, TH_DTYPE_FLOAT, DIMS(30, 40), &second));
    CHECK_EQ(th_tensor_memory(first), memories[at]);
    CHECK_OK(th_tensor_copy(first, source));
    CHECK_OK(th_tensor_fill(second, 3));
    check_counting(first), check_all(second, 3);
    void *data = th_tensor_data(first);
    CHECK_OK(th_pool_release(pool, first));
    CHECK_OK(th_pool_acquire(pool, TH_DTYPE_FLOAT, DIMS(30, 40), &first));
    CHECK(th_tensor_data(first) == data);
    CHECK_OK(th_pool_release(pool, first));
    CHECK_OK(th_pool_release(pool, second));
    CHECK_OK(th_pool_destroy(pool));
    check_nothing_is_live(memories[at]);
  }
}

CASE(buffer_grows_with_its_contents_and_alignment_in_every_memory) {
  th_memory memories[MOST_MEMORIES];
  for (int at = every_memory(memories); at--;) {
    th_buffer *buffer;
    th_tensor *neighbour = counting(memories[at], DIMS(3));
    CHECK_OK(th_buffer_new(memories[at], 4096, &buffer));
    CHECK_OK(th_buffer_resize(buffer, 400));
    CHECK_OK(th_tensor_copy(floats_at(th_buffer_data(buffer), 100, memories[at]), counting(TH_MEMORY_HOST, DIMS(100))));
    for (size_t bytes = 1000; bytes < 20 * MIB; bytes *= 7) {
      CHECK_OK(th_buffer_resize(buffer, bytes));
      CHECK_EQ((uintptr_t)th_buffer_data(buffer) % 4096, 0);
      check_counting(floats_at(th_buffer_data(buffer), 100, memories[at]));
    }
    CHECK_OK(th_buffer_destroy(buffer));
    release(neighbour);
    check_nothing_is_live(memories[at]);
  }
}

CASE(scratchpad_gives_separate_pieces_in_every_memory) {
  th_memory memories[MOST_MEMORIES];
  for (int at = every_memory(memories); at--;) {
    th_scratch *scratch;
    th_tensor *pieces[12];
    CHECK_OK(th_scratch_new(memories[at], &scratch));
    for (int round = 0; round < 2; round++) {
      for (size_t piece = 0; piece < COUNT_OF(pieces); piece++) {
        pieces[piece] = floats_at(present(th_scratch_take(scratch, 400 << piece, 64)), 100 << piece, memories[at]);
        CHECK_OK(th_tensor_fill(pieces[piece], (double)piece));
      }
      for (size_t piece = 0; piece < COUNT_OF(pieces); piece++) check_all(pieces[piece], (double)piece);
      CHECK_OK(th_scratch_reset(scratch));
    }
    CHECK_OK(th_scratch_destroy(scratch));
    check_nothing_is_live(memories[at]);
  }
}
