#include "harness.h"

#include <TH/TH.h>
#include <thalloc.h>

#include "dlpack.h"

static th_tensor *matrix(void) {
  th_tensor *tensor;
  CHECK_OK(th_tensor_new(TH_DTYPE_SHORT, 2, (int64_t[]){4, 6}, TH_MEMORY_HOST, &tensor));
  return tensor;
}

static Versioned *exported(const th_tensor *tensor) {
  Versioned *managed;
  CHECK_OK(th_tensor_to_dlpack(tensor, &managed));
  return managed;
}

static void *run_deleter(void *managed) {
  ((Versioned *)managed)->deleter(managed);
  return NULL;
}

CASE(export_of_a_th_tensor_outlives_it) {
  THFloatTensor *whole = THFloatTensor_newWithSize2d(4, 6);
  THFloatTensor *part = THFloatTensor_newNarrow(whole, 1, 2, 3);
  THFloatTensor_set2d(whole, 1, 3, 8);
  th_tensor *tensor;
  CHECK_OK(th_tensor_from_legacy(TH_DTYPE_FLOAT, part, &tensor));
  Versioned *managed = exported(tensor);
  DLTensor *view = &managed->dl_tensor;
  CHECK(view->data == THFloatTensor_data(part) && view->byte_offset == 0);
  CHECK_OK(th_tensor_release(tensor));
  THFloatTensor_free(part);
  THFloatTensor_free(whole);

  CHECK(managed->major == 1 && managed->flags == 0 && view->device_type == CPU);
  CHECK(view->code == FLOAT && view->bits == 32 && view->lanes == 1 && view->ndim == 2);
  CHECK(view->shape[0] == 4 && view->shape[1] == 3 && view->strides[0] == 6);
  CHECK(((float *)view->data)[6 + 1] == 8 && th_heap_bytes() > 0);
  run_threads(1, run_deleter, managed);
  CHECK_EQ(th_heap_bytes(), 0);
}

CASE(export_stops_resizing_until_the_last_one_ends) {
  th_tensor *tensor = matrix();
  Versioned *first = exported(tensor);
  DLManagedTensor *second;
  CHECK_OK(th_tensor_to_dlpack_unversioned(tensor, &second));
  CHECK_OK(th_tensor_resize(tensor, 1, (int64_t[]){24}));
  CHECK(first->dl_tensor.ndim == 2 && second->dl_tensor.shape[0] == 4);
  th_dlpack_delete(first);
  CHECK_STATUS(th_tensor_resize(tensor, 1, (int64_t[]){MB}), TH_ERR_NOT_RESIZABLE);
  th_dlpack_delete_unversioned(second);
  CHECK_OK(th_tensor_resize(tensor, 1, (int64_t[]){MB}));
}

CASE(export_leaves_a_fixed_storage_fixed) {
  THFloatTensor *legacy = THFloatTensor_newWithSize1d(4);
  THFloatStorage_clearFlag(legacy->storage, TH_STORAGE_RESIZABLE);
  th_tensor *tensor;
  CHECK_OK(th_tensor_from_legacy(TH_DTYPE_FLOAT, legacy, &tensor));
  th_dlpack_delete(exported(tensor));
  CHECK_STATUS(th_tensor_resize(tensor, 1, (int64_t[]){MB}), TH_ERR_NOT_RESIZABLE);
}

static void *export_often(void *tensor) {
  for (int i = 0; i < shrunk(20000); i++) th_dlpack_delete(exported(tensor));
  return NULL;
}

CASE(export_from_many_threads) {
  th_tensor *tensor = matrix();
  run_threads(4, export_often, tensor);
  CHECK_OK(th_tensor_resize(tensor, 1, (int64_t[]){MB}));
  CHECK_OK(th_tensor_release(tensor));
  CHECK_EQ(th_heap_bytes(), 0);
}

CASE(export_gives_the_empty_tensor_a_length_of_zero) {
  th_tensor *tensor;
  CHECK_OK(th_tensor_from_legacy(TH_DTYPE_INT, THIntTensor_new(), &tensor));
  DLTensor *view = &exported(tensor)->dl_tensor;
  CHECK(view->ndim == 1 && view->shape[0] == 0 && view->data == NULL && view->code == INT);
}

CASE(export_refuses_what_it_cannot_describe) {
  th_tensor *tensor = matrix();
  th_storage *storage;
  Versioned *managed = NULL;
  CHECK_FAILS(th_tensor_to_dlpack(tensor, NULL), TH_ERR_INVALID, "out is NULL");
  CHECK_OK(th_tensor_storage(tensor, &storage));
  CHECK_OK(th_storage_resize(storage, 3));
  CHECK_FAILS(th_tensor_to_dlpack(tensor, &managed), TH_ERR_OUT_OF_RANGE, "outside a storage");
  CHECK_OK(th_storage_resize(storage, 24));
  CHECK_OK(th_tensor_release(tensor));
  CHECK_STATUS(th_tensor_to_dlpack(tensor, &managed), TH_ERR_BAD_HANDLE);
  CHECK(managed == NULL);
}
