#ifndef THC_GENERIC_FILE
#define THC_GENERIC_FILE "generic/types.c"
#else

#ifdef THC_REAL_IS_HALF
#define REAL(number) THC_float2half(number)
#define NUMBER(value) THC_half2float(value)
#else
#define REAL(number) ((real)(number))
#define NUMBER(value) ((float)(value))
#endif

static void THCStorage_(exercise)(void) {
  THCStorage *storage = THCStorage_(newWithSize3)(state, REAL(1), REAL(2), REAL(3));
  THCudaDoubleStorage *doubles = THCudaDoubleStorage_newWithSize(state, 4);
  THIntStorage *ints = THIntStorage_newWithSize4(5, 6, 7, 8);
  CHECK_EQ(THCStorage_(elementSize)(state), sizeof(real));
  THCStorage_(resize)(state, storage, 4);
  THCStorage_(set)(state, storage, 3, REAL(9));
  TH_CONCAT_2(THCudaDoubleStorage_copyCuda, Real)(state, doubles, storage);
  CHECK(THCudaDoubleStorage_get(state, doubles, 1) == 2 && THCudaDoubleStorage_get(state, doubles, 3) == 9);
  THCStorage_(copyInt)(state, storage, ints);
  CHECK(NUMBER(THCStorage_(get)(state, storage, 2)) == 7);
  THCStorage_(fill)(state, storage, REAL(4));
  TH_CONCAT_2(THIntStorage_copyCuda, Real)(state, ints, storage);
  CHECK(ints->data[0] == 4 && ints->data[3] == 4);
  THCStorage_(free)(state, storage), THCudaDoubleStorage_free(state, doubles), THIntStorage_free(ints);
}

static void THCTensor_(exercise)(void) {
  THCudaTensor *floats = counting(2, 3);
  THCTensor *matrix = THCTensor_(newWithSize2d)(state, 2, 3);
  THCTensor_(copyCudaFloat)(state, matrix, floats);
  THCTensor *turned = THCTensor_(newTranspose)(state, matrix, 0, 1);
  THCTensor *packed = THCTensor_(newContiguous)(state, turned), *column = THCTensor_(newSelect)(state, matrix, 1, 1);
  THCTensor_(fill)(state, column, REAL(7));
  THCTensor_(set2d)(state, turned, 2, 0, REAL(8));
  CHECK(NUMBER(THCTensor_(get2d)(state, packed, 0, 1)) == 3);
  CHECK(THCTensor_(data)(state, column) == matrix->storage->data + 1 && matrix->storage->refcount == 3);
  THTensor *host = THTensor_(newWithSize1d)(6);
  THTensor_(copyCuda)(state, host, matrix);
  THCTensor_(copyCPU)(state, packed, host);
  TH_CONCAT_2(THCudaTensor_copyCuda, Real)(state, floats, packed);
  CHECK_FLOATS(floats, 0, 7, 8, 3, 7, 5);
  THCTensor *made[] = {matrix, turned, packed, column};
  for (size_t at = 0; at < COUNT_OF(made); at++) THCTensor_(free)(state, made[at]);
  THCudaTensor_free(state, floats), THTensor_(free)(host);
}

static void THCSTensor_(exercise)(void) {
  THCudaLongTensor *indices = THCudaLongTensor_newWithSize2d(state, 2, 2);
  THCTensor *values = THCTensor_(newWithSize2d)(state, 2, 5);
  THCudaLongTensor_zero(state, indices);
  THCudaLongTensor_set2d(state, indices, 1, 1, 6);
  THCTensor_(fill)(state, values, REAL(2));
  THCSTensor *sparse = THCSTensor_(newWithTensor)(state, indices, values);
  THCSTensor *turned = THCSTensor_(newTranspose)(state, sparse, 0, 1);
  THCudaLongTensor_free(state, indices), THCTensor_(free)(state, values);
  CHECK(sparse->nnz == 2 && sparse->nDimensionI == 2 && sparse->nDimensionV == 1 && sparse->coalesced);
  CHECK(turned->size[0] == 7 && turned->size[1] == 1 && THCSTensor_(size)(state, turned, 2) == 5);
  indices = THCSTensor_(newIndices)(state, turned), values = THCSTensor_(newValues)(state, turned);
  THCSTensor_(free)(state, sparse), THCSTensor_(free)(state, turned);
  CHECK(THCudaLongTensor_get2d(state, indices, 0, 1) == 6 && THCudaLongTensor_get2d(state, indices, 1, 1) == 0);
  CHECK(NUMBER(THCTensor_(get2d)(state, values, 1, 4)) == 2);
  THCudaLongTensor_free(state, indices), THCTensor_(free)(state, values);
}

TYPED_CASE(TH_CONCAT_2(thc_storages_tensors_and_sparse_tensors_of_, Real)) {
  size_t before = th_heap_bytes();
  THCStorage_(exercise)(), THCTensor_(exercise)(), THCSTensor_(exercise)();
  CHECK_EQ(device_blocks(), 0);
  CHECK_EQ(th_heap_bytes(), before);
  check_driver_was_not_misused();
}

#undef REAL
#undef NUMBER
#endif
