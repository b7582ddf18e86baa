/* The heap as storages and tensors use it. */
#include "heap.h"

CASE(storage_overflows_leak_nothing) {
  THFloatStorage *storage = THFloatStorage_newWithSize(10);
  long before = live_bytes(), big = 1L << 62;
  CHECK_REJECTED(THFloatStorage_newWithSize(big + 4));
  CHECK_CONTAINS(trap.full, "4611686018427387908");
  CHECK_REJECTED(THFloatTensor_newWithSize2d(1L << 32, 1L << 32));
  CHECK_CONTAINS(trap.full, "4294967296");
  CHECK_REJECTED(THFloatTensor_newWithStorage1d(storage, 0, 5, big));
  CHECK_REJECTED(THFloatTensor_newWithStorage2d(storage, 0, 2, big, 2, big));
  CHECK_REJECTED(THFloatTensor_newWithStorage1d(storage, PTRDIFF_MAX, 5, 1));
  CHECK_EQ(live_bytes(), before);
  CHECK_EQ(storage->refcount, 1);
  CHECK_EQ(storage->size, 10);
}

CASE(storage_that_cannot_grow_keeps_its_tensor_intact) {
  THFloatTensor *t = THFloatTensor_newWithSize1d(10);
  THFloatStorage *storage = t->storage;
  float *data = storage->data;
  write_pattern(data, 10 * sizeof(float), 1);
  THFloatStorage_clearFlag(storage, TH_STORAGE_RESIZABLE);
  long before = live_bytes();
  CHECK_ERROR("not resizable", THFloatTensor_resize2d(t, 10, 10));
  CHECK(t->nDimension == 1 && t->size[0] == 10 && t->stride[0] == 1);
  CHECK(t->storage == storage && storage->data == data && storage->size == 10);
  check_pattern(data, 10 * sizeof(float), 1);
  CHECK_EQ(live_bytes(), before);
}

CASE(storage_growth_past_5120_bytes_is_aligned) {
  THByteStorage *storages[200];
  for (unsigned i = 0; i < COUNT_OF(storages); i++) {
    storages[i] = THByteStorage_newWithSize(1 + 25 * i);
    write_pattern(storages[i]->data, 1 + 25 * i, i);
  }
  for (unsigned i = 0; i < COUNT_OF(storages); i++) {
    THByteStorage_resize(storages[i], ALIGNED_ABOVE + 1 + i * i);
    CHECK_EQ((uintptr_t)storages[i]->data % 64, 0);
    check_pattern(storages[i]->data, 1 + 25 * i, i);
  }
}

CASE(storage_memory_returns_despite_a_late_small_block) {
  static THByteStorage *storages[10000];
  long start = resident_bytes();
  for (size_t i = 0; i < COUNT_OF(storages); i++)
    THByteStorage_fill(storages[i] = THByteStorage_newWithSize(80000), 1);
  touched(100);
  CHECK_AT_LEAST(resident_bytes() - start, 750 * MB);
  for (size_t i = 0; i < COUNT_OF(storages); i++) THByteStorage_free(storages[i]);
  th_trim();
  CHECK_AT_MOST(resident_bytes() - start, SLACK);
}

CASE(storage_of_64_mib_is_reused_without_page_faults) {
  enum { WARM_UP = 3, ROUNDS = 200 };
  long faults = 0;
  for (int round = -WARM_UP; round < ROUNDS; round++) {
    if (round == 0) faults = page_faults();
    THByteStorage *storage = THByteStorage_newWithSize(64 * MIB);
    for (long at = 0; at < 64 * MIB; at += 4096) storage->data[at] = 1;
    THByteStorage_free(storage);
  }
  CHECK_AT_MOST((page_faults() - faults) / ROUNDS, 99);
}
