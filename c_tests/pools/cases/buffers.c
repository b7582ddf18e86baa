#include "pools.h"

static th_buffer *new_buffer(size_t alignment, size_t bytes) {
  th_buffer *buffer;
  CHECK_OK(th_buffer_new(TH_MEMORY_HOST, alignment, &buffer));
  CHECK_OK(th_buffer_resize_discard(buffer, bytes));
  return buffer;
}

static void touch(char *data, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 4096) data[at] = 1;
}

CASE(buffer_grows_from_600_to_900_mib_under_a_limit_of_1_gib) {
  WITH_ENV("THALLOC_LIMIT=1G");
  long resident = resident_bytes();
  th_buffer *buffer = new_buffer(0, 600 * MIB);
  touch(th_buffer_data(buffer), 600 * MIB);
  CHECK(th_alloc(900 * MIB) == NULL);
  CHECK_OK(th_buffer_resize_discard(buffer, 900 * MIB));
  touch(th_buffer_data(buffer), 900 * MIB);
  CHECK_AT_MOST(peak_resident_bytes(), resident + GIB);
}

CASE(buffer_grows_from_600_to_900_mib_in_1_gib_of_address_space) {
  th_buffer *buffer = new_buffer(4096, 0);
  allow_only(GIB);
  CHECK_OK(th_buffer_resize_discard(buffer, 600 * MIB));
  CHECK_OK(th_buffer_resize_discard(buffer, 900 * MIB));
  CHECK_EQ(th_buffer_capacity(buffer), 900 * MIB);
}

CASE(buffer_is_empty_and_valid_when_a_discarding_growth_fails) {
  size_t before = th_heap_bytes();
  th_buffer *buffer = new_buffer(0, MIB);
  th_set_limit(4 * MIB);
  CHECK_FAILS(th_buffer_resize_discard(buffer, 8 * MIB), TH_ERR_NO_MEMORY, "8388608");
  CHECK(!th_buffer_data(buffer) && !th_buffer_size(buffer) && !th_buffer_capacity(buffer));
  CHECK_EQ(th_heap_bytes(), before);
  CHECK_OK(th_buffer_resize(buffer, 100));
}

CASE(buffer_keeps_its_contents_when_a_keeping_growth_fails) {
  th_set_limit(4 * MIB);
  for (size_t alignment = 64; alignment <= 4096; alignment *= 64) {
    th_buffer *buffer = new_buffer(alignment, MIB);
    memset(th_buffer_data(buffer), 9, MIB);
    CHECK_STATUS(th_buffer_resize(buffer, 8 * MIB), TH_ERR_NO_MEMORY);
    CHECK_STATUS(th_buffer_reserve(buffer, 8 * MIB), TH_ERR_NO_MEMORY);
    CHECK_STATUS(th_buffer_resize(buffer, SIZE_MAX), TH_ERR_OVERFLOW);
    CHECK_STATUS(th_buffer_resize_discard(buffer, SIZE_MAX), TH_ERR_OVERFLOW);
    CHECK(th_buffer_size(buffer) == MIB && is_all(th_buffer_data(buffer), MIB, 9));
    CHECK_OK(th_buffer_destroy(buffer));
  }
}

CASE(buffer_grows_in_few_moves_and_right_up_to_the_limit) {
  th_buffer *buffer = new_buffer(0, 0);
  int growths = 0;
  for (size_t bytes = 1; bytes <= MIB; bytes++) {
    growths += bytes > th_buffer_capacity(buffer);
    CHECK_OK(th_buffer_resize(buffer, bytes));
  }
  CHECK_AT_MOST(growths, 70);
  CHECK_OK(th_buffer_resize_discard(buffer, 10 * MIB));
  th_set_limit(11 * MIB);
  CHECK_OK(th_buffer_resize(buffer, 10 * MIB + 1));
}

CASE(buffer_refuses_bad_handles_and_alignments) {
  th_buffer *buffer = new_buffer(0, 10), *made = NULL;
  CHECK_FAILS(th_buffer_new(TH_MEMORY_HOST, 24, &made), TH_ERR_INVALID, "24");
  CHECK_OK(th_buffer_destroy(buffer));
  made = new_buffer(0, 10);
  CHECK_STATUS(th_buffer_destroy(buffer), TH_ERR_BAD_HANDLE);
  CHECK_STATUS(th_buffer_resize(buffer, 1), TH_ERR_BAD_HANDLE);
  CHECK_STATUS(th_buffer_trim((th_buffer *)new_tensor(1)), TH_ERR_BAD_HANDLE);
  CHECK(!th_buffer_data(buffer) && th_buffer_memory(buffer) == TH_MEMORY_INVALID);
  CHECK_EQ(th_buffer_size(made), 10);
}

CASE(buffer_follows_its_model) {
  static unsigned char model[1 << 16];
  size_t before = th_heap_bytes();
  for (uint64_t run = 0; run < 14; run++) {
    uint64_t seed = run;
    size_t alignment = 1 << run, size = 0;
    th_buffer *buffer = new_buffer(alignment, 0);
    for (int step = 0; step < shrunk(1000); step++) {
      size_t bytes = random_below(&seed, 1 << random_below(&seed, 17)), kept = size;
      size_t capacity = th_buffer_capacity(buffer), call = random_below(&seed, 4);
      if (call == 0) CHECK_OK(th_buffer_resize(buffer, size = bytes));
      if (call == 1) CHECK_OK(th_buffer_resize_discard(buffer, (kept = 0, size = bytes)));
      if (call == 2) CHECK_OK(th_buffer_reserve(buffer, bytes));
      if (call == 3) CHECK_OK(th_buffer_trim(buffer));
      size_t least = call == 3 ? size : bytes > capacity ? bytes : capacity;
      CHECK_BETWEEN(th_buffer_capacity(buffer), least, call ? least : least + capacity / 4);
      CHECK_EQ(th_buffer_size(buffer), size);
      unsigned char *data = th_buffer_data(buffer);
      CHECK_EQ((uintptr_t)data % alignment, 0);
      for (size_t at = 0; at < size; at++) {
        if (at < kept) CHECK(data[at] == model[at]);
        else data[at] = model[at] = at + step;
      }
    }
    CHECK_OK(th_buffer_destroy(buffer));
  }
  CHECK_EQ(th_heap_bytes(), before);
}

CASE(tensor_discarding_resize_frees_first) {
  th_tensor *tensor = new_tensor(600 * MIB);
  th_set_limit(GIB);
  CHECK_OK(th_tensor_resize_discard(tensor, SIZES(800, MIB)));
  CHECK_EQ(th_tensor_count(tensor), 800 * MIB);
  void *data = th_tensor_data(tensor);
  CHECK_OK(th_tensor_resize_discard(tensor, SIZES(10)));
  CHECK_STATUS(th_tensor_resize_discard(tensor, SIZES(1L << 32, 1L << 32)), TH_ERR_OVERFLOW);
  CHECK(th_tensor_data(tensor) == data);
}

CASE(tensor_is_empty_and_valid_when_a_discarding_growth_fails) {
  th_tensor *tensor = new_tensor(MIB), *view = view_of(tensor);
  th_set_limit(4 * MIB);
  CHECK_STATUS(th_tensor_resize_discard(tensor, SIZES(8 * MIB)), TH_ERR_NO_MEMORY);
  CHECK_EQ(th_tensor_dims(tensor), 0);
  CHECK_AT_MOST(th_heap_bytes(), KIB);
  CHECK_STATUS(th_tensor_fill(view, 1), TH_ERR_OUT_OF_RANGE);
  CHECK_OK(th_tensor_resize_discard(tensor, SIZES(2 * MIB)));
  CHECK(th_tensor_data(view) == th_tensor_data(tensor));
}

CASE(tensor_over_borrowed_memory_is_unchanged_by_a_discarding_growth) {
  static char data[16];
  th_tensor *tensor;
  CHECK_OK(th_tensor_borrow(TH_DTYPE_BYTE, data, SIZES(16), NULL, TH_MEMORY_HOST, TH_READ_WRITE,
                            &tensor));
  CHECK_STATUS(th_tensor_resize_discard(tensor, SIZES(17)), TH_ERR_NOT_RESIZABLE);
  CHECK(th_tensor_data(tensor) == data && th_tensor_count(tensor) == 16);
}
