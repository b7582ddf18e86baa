/* The differences from TH that docs/migrating.md lists and the conformance kit does not pin. */
#include "harness.h"
#include "trap.h"

#include <TH/TH.h>

static THIntTensor *numbered(long rows, long columns) {
  THIntTensor *t = THIntTensor_newWithSize2d(rows, columns);
  for (int i = 0; i < rows * columns; i++) t->storage->data[i] = i;
  install_trap(fail_on_stray_error);
  return t;
}

CASE(resize_copies_borrowed_data_out) {
  int borrowed[] = {1, 2, 3};
  THIntStorage *s = THIntStorage_newWithData(borrowed, 3);
  THIntStorage_clearFlag(s, TH_STORAGE_FREEMEM);
  THIntStorage_resize(s, 100);
  CHECK(s->data != borrowed && s->data[2] == 3 && (s->flag & TH_STORAGE_FREEMEM));
  THIntStorage_free(s);
}

CASE(copy_refuses_a_tensor_outside_its_storage) {
  THIntTensor *target = numbered(2, 3), *source = numbered(2, 3);
  THIntStorage_resize(target->storage, 4);
  CHECK_ERROR("outside a storage of 4", THIntTensor_copy(target, source));
  CHECK_ERROR("outside a storage of 4", THIntTensor_copy(source, target));
}

CASE(views_keep_negative_strides_and_expand_refuses_them) {
  THIntTensor *flipped = numbered(2, 3);
  flipped->stride[1] = -1, flipped->storageOffset = 2;
  CHECK_EQ(THIntTensor_get1d(THIntTensor_newSelect(flipped, 0, 1), 2), 3);
  CHECK_ERROR("negative stride", THIntTensor_newExpand(flipped, THIntTensor_newSizeOf(flipped)));
}

CASE(overlapping_copy_reads_the_source_first) {
  THIntTensor *t = numbered(2, 2);
  THIntTensor_copy(t, THIntTensor_newTranspose(t, 0, 1));
  CHECK(!memcmp(t->storage->data, (int[]){0, 2, 1, 3}, 4 * sizeof(int)));
}

CASE(expand_nd_changes_all_results_or_none) {
  THIntTensor *sources[] = {numbered(1, 3), numbered(2, 3)};
  THIntTensor *results[] = {THIntTensor_newWithSize1d(7), THIntTensor_new()};
  sources[1]->stride[1] = -1, sources[1]->storageOffset = 2;
  CHECK_REJECTED(THIntTensor_expandNd(results, sources, 2));
  CHECK(results[0]->nDimension == 1 && results[0]->size[0] == 7);
  CHECK_EQ(sources[0]->storage->refcount, 1);
}

CASE(messages_name_the_call_and_the_numbers) {
  THIntTensor *t = numbered(2, 3);
  CHECK_ARG_ERROR(3, "out of range", THIntTensor_newSelect(t, 1, 7));
  CHECK_CONTAINS(trap.full, "at THIntTensor_newSelect (index 7 is outside dimension 1, of size 3)");
}

CASE(missing_or_negative_sizes_are_refused) {
  THIntTensor *t = numbered(2, 3);
  CHECK_ARG_ERROR(3, "invalid size", THIntTensor_resizeNd(t, 2, NULL, NULL));
  CHECK_REJECTED(THIntStorage_newWithData(t->storage->data, -1));
}
