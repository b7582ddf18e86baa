/* Handles to and from TH's structs. */
#include "native.h"
#include "trap.h"

#include <TH/TH.h>

CASE(a_legacy_tensor_and_its_handle_are_one_object) {
  THFloatTensor *legacy = THFloatTensor_newWithSize2d(2, 3);
  th_tensor *tensor;
  void *back;
  CHECK_OK(th_tensor_from_legacy(TH_DTYPE_FLOAT, legacy, &tensor));
  CHECK_OK(th_tensor_fill(tensor, 2));
  THFloatTensor_resize1d(legacy, 5);
  CHECK_SIZES(tensor, 5);
  CHECK_FAILS(th_tensor_to_legacy(tensor, TH_DTYPE_INT, &back), TH_ERR_MISMATCH, "Float");
  CHECK_OK(th_tensor_to_legacy(tensor, TH_DTYPE_FLOAT, &back));
  CHECK(back == legacy && legacy->refcount == 3);
  THFloatTensor_free(legacy);
  CHECK_OK(th_tensor_release(tensor));
  CHECK(THFloatTensor_get1d(back, 4) == 2);
  THFloatTensor_free(back);
  CHECK_EQ(th_heap_bytes(), 0);
}

CASE(a_native_storage_outlives_its_handle_in_legacy_code) {
  th_storage *storage;
  void *legacy;
  CHECK_OK(th_storage_new(TH_DTYPE_LONG, 4, TH_MEMORY_HOST, &storage));
  CHECK_OK(th_storage_fill(storage, 6));
  CHECK_OK(th_storage_to_legacy(storage, TH_DTYPE_LONG, &legacy));
  CHECK_OK(th_storage_release(storage));
  THLongStorage_resize(legacy, 4000);
  CHECK_OK(th_storage_from_legacy(TH_DTYPE_LONG, legacy, &storage));
  THLongStorage_free(legacy);
  CHECK(th_storage_count(storage) == 4000 && ((int64_t *)th_storage_data(storage))[3] == 6);
  CHECK_OK(th_storage_release(storage));
  CHECK_EQ(th_heap_bytes(), 0);
}

CASE(structs_without_a_reference_are_refused) {
  THByteTensor by_hand = {.flag = TH_TENSOR_REFCOUNTED};
  th_tensor *tensor;
  CHECK_FAILS(th_tensor_from_legacy(TH_DTYPE_BYTE, &by_hand, &tensor), TH_ERR_INVALID, "count of 0");
  CHECK_STATUS(th_tensor_from_legacy(TH_DTYPE_BYTE, NULL, &tensor), TH_ERR_INVALID);
}

CASE(native_failures_never_reach_a_legacy_handler) {
  install_trap(fail_on_stray_error);
  THIntTensor *legacy = THIntTensor_new();
  th_tensor *tensor;
  th_storage *storage;
  CHECK_OK(th_tensor_from_legacy(TH_DTYPE_INT, legacy, &tensor));
  CHECK_STATUS(th_tensor_storage(tensor, &storage), TH_ERR_INVALID);
  CHECK_STATUS(th_tensor_resize(tensor, LIST(1LL << 55)), TH_ERR_NO_MEMORY);
  CHECK_OK(th_tensor_release(tensor));
  THIntTensor_free(legacy);
}
