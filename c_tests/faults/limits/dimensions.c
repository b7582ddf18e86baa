#include "harness.h"

#include "trap.h"

#include <TH/TH.h>
#include <THC/THC.h>
#include <sys/socket.h>
#include <thalloc.h>

#include "../../install/cases/dlpack.h"

#define F32 TH_DTYPE_FLOAT
#define HOST TH_MEMORY_HOST

enum { MANY = 100000 };
static int64_t ones[MANY];
static float elements[4] = {1, 2, 3, 4};

/* All ones, but for a 2 at each end. */
static int64_t *shape_of(int dims) {
  for (int dim = 0; dim < dims; dim++) ones[dim] = dim == 0 || dim == dims - 1 ? 2 : 1;
  return ones;
}

static void keep(void *context, void *data) { (void)context, (void)data; }

/* Every native call that takes a shape. Each must give TH_OK, or else each must refuse. */
static void give_shape(int32_t dims, const int64_t *sizes, bool is_accepted) {
  th_tensor *flat, *growing, *made;
  th_storage *storage;
  th_pool *pool;
  th_shared_pool *shared;
  th_sparse *sparse, *new_sparse;
  CHECK_OK(th_tensor_new(F32, 1, (int64_t[]){4}, HOST, &flat));
  CHECK_OK(th_tensor_new(F32, 1, (int64_t[]){1}, HOST, &growing));
  CHECK_OK(th_tensor_storage(flat, &storage));
  CHECK_OK(th_pool_new("limits", HOST, NULL, &pool));
  CHECK_OK(th_shared_pool_new(NULL, &shared));
  CHECK_OK(th_sparse_new(F32, 1, 1, (int64_t[]){1}, HOST, &sparse));
#define JUDGE(call) \
  if (is_accepted) CHECK_OK(call); \
  else CHECK_FAILS(call, TH_ERR_INVALID, "64 dimensions")
  JUDGE(th_tensor_new(F32, dims, sizes, HOST, &made));
  JUDGE(th_tensor_from_storage(storage, 0, dims, sizes, NULL, &made));
  JUDGE(th_tensor_borrow(F32, elements, dims, sizes, NULL, HOST, TH_READ_ONLY, &made));
  JUDGE(th_tensor_adopt(F32, elements, dims, sizes, NULL, HOST, TH_READ_ONLY, keep, NULL, &made));
  JUDGE(th_tensor_reshape(flat, dims, sizes, &made));
  JUDGE(th_tensor_expand(growing, dims, sizes, &made));
  JUDGE(th_tensor_resize(growing, dims, sizes));
  JUDGE(th_tensor_resize_discard(flat, dims, sizes));
  JUDGE(th_pool_acquire(pool, F32, dims, sizes, &made));
  JUDGE(th_shared_tensor_new(F32, dims, sizes, &made));
  JUDGE(th_shared_pool_tensor_new(shared, F32, dims, sizes, &made));
  JUDGE(th_sparse_new(F32, 1, dims, sizes, HOST, &new_sparse));
  JUDGE(th_sparse_resize(sparse, 1, dims, sizes));
  CHECK_EQ(th_tensor_dims(growing), is_accepted ? dims : 1);
}

CASE(limits_native_calls_take_64_dimensions) { give_shape(TH_MAX_DIMS, shape_of(TH_MAX_DIMS), true); }

CASE(limits_native_calls_refuse_more_dimensions_unread) {
  const int64_t *unreadable = (int64_t *)8;
  give_shape(TH_MAX_DIMS + 1, unreadable, false);
  give_shape(INT32_MAX, unreadable, false);
  give_shape(-1, unreadable, false);
}

CASE(limits_no_view_adds_a_65th_dimension) {
  th_tensor *full, *view;
  CHECK_OK(th_tensor_new(F32, 64, shape_of(64), HOST, &full));
  CHECK_FAILS(th_tensor_unsqueeze(full, 0, &view), TH_ERR_INVALID, "64 dimensions");
  CHECK_FAILS(th_tensor_unfold(full, 0, 1, 1, &view), TH_ERR_INVALID, "64 dimensions");
}

static THFloatTensor *transposed_square(int dims) {
  THFloatTensor *made = THFloatTensor_new();
  THFloatTensor_resizeNd(made, dims, shape_of(dims), NULL);
  THFloatStorage_rawCopy(made->storage, elements);
  THFloatTensor_transpose(made, NULL, 0, dims - 1);
  return made;
}

static void check_transposed(const float *packed) { CHECK(!memcmp(packed, (float[]){1, 3, 2, 4}, sizeof elements)); }

CASE(limits_legacy_calls_take_any_number_of_dimensions) {
  THFloatTensor *square = transposed_square(MANY);
  THFloatTensor_unsqueeze1d(square, NULL, 1);
  CHECK_EQ(square->nDimension, MANY + 1);
  check_transposed(THFloatTensor_data(THFloatTensor_newClone(square)));
  CHECK_CONTAINS(THFloatTensor_sizeDesc(square).str, "...");
  THFloatTensor_squeeze(square, NULL);
  CHECK_EQ(square->nDimension, 2);
}

CASE(limits_thc_broadcasts_64_dimensions) {
  THCState *state = THCState_alloc();
  THCudaInit(state);
  THCudaTensor *source = THCudaTensor_new(state), *result = THCudaTensor_new(state);
  install_trap(fail_on_stray_error);
  THCudaTensor_resizeNd(state, source, 64, shape_of(64), NULL);
  THCudaTensor_expandNd(state, &result, &source, 1);
  THCudaTensor_resizeNd(state, source, 65, shape_of(65), NULL);
  CHECK_ARG_ERROR(0, "65 dimensions", THCudaTensor_expandNd(state, &result, &source, 1));
  CHECK_EQ(result->nDimension, 64);
}

static th_tensor *wrapped(int dims) {
  th_tensor *made;
  CHECK_OK(th_tensor_from_legacy(F32, transposed_square(dims), &made));
  return made;
}

CASE(limits_messages_and_dlpack_carry_64_dimensions) {
  th_tensor *shared, *arrived;
  Versioned *managed;
  int ends[2];
  CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
  CHECK_OK(th_shared_tensor_new(F32, 64, shape_of(64), &shared));
  CHECK_OK(th_tensor_copy(shared, wrapped(64)));
  CHECK_OK(th_shared_send(ends[0], shared));
  CHECK_OK(th_shared_receive(ends[1], 0, &arrived));
  CHECK_OK(th_tensor_to_dlpack(arrived, &managed));
  CHECK_OK(th_tensor_from_dlpack(managed, &arrived));
  CHECK_EQ(th_tensor_dims(arrived), 64);
  check_transposed(th_tensor_data(arrived));
}

/* Such a tensor comes only from TH. A native call serves it or refuses it, and never overruns an array. */
CASE(limits_a_wrapped_tensor_of_more_dimensions_is_served_or_refused) {
  static int32_t order[MANY];
  for (int dim = 0; dim < MANY; dim++) order[dim] = dim;
  for (int dims = 65; dims <= MANY; dims += MANY - 65) {
    th_tensor *wide = wrapped(dims), *made, *on_device;
    th_sparse *sparse;
    Versioned *managed;
    CHECK_OK(th_tensor_clone(wide, &made));
    check_transposed(th_tensor_data(made));
    CHECK_OK(th_tensor_convert(wide, F32, TH_MEMORY_CUDA, &on_device));
    CHECK_OK(th_tensor_fill(made, 0));
    CHECK_OK(th_tensor_copy(made, on_device));
    check_transposed(th_tensor_data(made));
    CHECK_OK(th_tensor_squeeze(wide, &made));
    CHECK_EQ(th_tensor_dims(made), 2);
    CHECK_FAILS(th_tensor_permute(wide, dims, order, &made), TH_ERR_INVALID, "64 dimensions");
    CHECK_FAILS(th_sparse_from_dense(wide, 1, &sparse), TH_ERR_INVALID, "64 dimensions");
    CHECK_OK(th_tensor_to_dlpack(wide, &managed));
    CHECK_FAILS(th_tensor_from_dlpack(managed, &made), TH_ERR_UNSUPPORTED, "64 dimensions");
    th_dlpack_delete(managed);
    CHECK_OK(th_tensor_resize_discard(wide, 1, (int64_t[]){99}));
  }
}
