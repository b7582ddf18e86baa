/* Views and resizes do on the device what TH's do on the host, errors included. */
#include "thc_fixtures.h"

enum { SLOTS = 4, OPERATIONS = 16 };

static THFloatTensor *host[SLOTS];
static THCudaTensor *device[SLOTS];

/* Calls one function on both sides. They must agree on whether it fails. */
#define BOTH(call) \
  do { \
    TRY(ON_HOST call); \
    Raised expected = trap.raised; \
    TRY(ON_DEVICE call); \
    if (!trap.raised != !expected) fail("%s: the host raised %d, the device %d (%s)", #call, expected, trap.raised, trap.message); \
  } while (0)
#define ON_HOST(name, ...) do { THFloatTensor **t = host; THFloatTensor_##name(__VA_ARGS__); } while (0)
#define ON_DEVICE(name, ...) do { THCudaTensor **t = device; THCudaTensor_##name(state, __VA_ARGS__); } while (0)

static long small(void) { return lrand48() % 16 ? lrand48() % 4 : -1; }

static void random_operation(void) {
  long to = lrand48() % SLOTS, from = lrand48() % SLOTS, a = small(), b = small(), c = 1 + small(), d = 1 + small();
  static THLongStorage *sizes;
  THLongStorage_free(sizes);
  sizes = THLongStorage_newWithSize3(c, d, b + 2);
  switch (lrand48() % OPERATIONS) {
    case 0: BOTH((set, t[to], t[from])); break;
    case 1: BOTH((narrow, t[to], t[from], a, b, c)); break;
    case 2: BOTH((select, t[to], t[from], a, b)); break;
    case 3: BOTH((transpose, t[to], NULL, a, b)); break;
    case 4: BOTH((unfold, t[to], t[from], a, c, d)); break;
    case 5: BOTH((squeeze, t[to], t[from])); break;
    case 6: BOTH((squeeze1d, t[to], t[from], a)); break;
    case 7: BOTH((unsqueeze1d, t[to], t[from], a)); break;
    case 8: BOTH((expand, t[to], t[from], sizes)); break;
    case 9: BOTH((resize, t[to], sizes, NULL)); break;
    case 10: BOTH((resize2d, t[to], c, d)); break;
    case 11: BOTH((resize5d, t[to], c, d, 2, a, b)); break;
    case 12: BOTH((resizeAs, t[to], t[from])); break;
    case 13: BOTH((setStorage2d, t[to], t[from]->storage, a, c, b, d, 1)); break;
    case 14: BOTH((setStorage, t[to], NULL, 0, sizes, NULL)); break;
    default: BOTH((copy, t[to], t[from])); break;
  }
}

static void check_same_shape(int slot, int step) {
  THFloatTensor *h = host[slot];
  THCudaTensor *d = device[slot];
  bool same = h->nDimension == d->nDimension && h->storageOffset == d->storageOffset && !h->storage == !d->storage;
  for (int dim = 0; same && dim < h->nDimension; dim++) same = h->size[dim] == d->size[dim] && h->stride[dim] == d->stride[dim];
  if (same && h->storage) same = h->storage->size == d->storage->size && h->storage->refcount == d->storage->refcount;
  if (!same) fail("step %d: %s on the device, %s on the host", step, THCudaTensor_sizeDesc(state, d).str, THFloatTensor_sizeDesc(h).str);
  CHECK_EQ(THCudaTensor_isContiguous(state, d), THFloatTensor_isContiguous(h));
  CHECK_EQ(THCudaTensor_nElement(state, d), THFloatTensor_nElement(h));
}

CASE(thc_random_views_and_resizes_agree_with_the_host) {
  for (int slot = 0; slot < SLOTS; slot++) host[slot] = THFloatTensor_new(), device[slot] = THCudaTensor_new(state);
  for (int step = 0; step < shrunk(20000); step++) {
    random_operation();
    for (int slot = 0; slot < SLOTS; slot++) check_same_shape(slot, step);
  }
  for (int slot = 0; slot < SLOTS; slot++) THCudaTensor_free(state, device[slot]);
  CHECK_EQ(device_blocks(), 0);
}

CASE(thc_new_views_share_the_elements) {
  THCudaTensor *matrix = counting(2, 3), *column = counting(2, 1), *row = counting(1, 3);
  THCudaTensor *results[] = {THCudaTensor_new(state), THCudaTensor_new(state)}, *sources[] = {column, row};
  THCudaTensor *view = THCudaTensor_newView(state, matrix, THLongStorage_newWithSize2(-1, 2));
  CHECK(view->size[0] == 3 && view->storage == matrix->storage);
  CHECK_FLOATS(THCudaTensor_newNarrow(state, view, 1, 1, 1), 1, 3, 5);
  CHECK_FLOATS(THCudaTensor_newUnfold(state, row, 1, 2, 1), 0, 1, 1, 2);
  CHECK_FLOATS(THCudaTensor_newWithStorage1d(state, matrix->storage, 1, 2, 3), 1, 4);
  THCudaTensor_expandNd(state, results, sources, 2);
  CHECK_FLOATS(results[0], 0, 0, 0, 1, 1, 1);
  CHECK_FLOATS(results[1], 0, 1, 2, 0, 1, 2);
  sources[1] = view;
  CHECK_ERROR("must match", THCudaTensor_expandNd(state, results, sources, 2));
  CHECK_FLOATS(results[0], 0, 0, 0, 1, 1, 1);
}

CASE(thc_bad_input_is_refused_with_nothing_changed_or_leaked) {
  THCudaTensor *matrix = counting(2, 3), *other = counting(2, 2);
  THCudaLongTensor *indices = THCudaLongTensor_newWithSize2d(state, 1, 2);
  THLongStorage *sizes = THLongStorage_newWithSize2(3, 3);
  THCudaLongTensor_fill(state, indices, 3);
  THCudaStorage_clearFlag(state, matrix->storage, TH_STORAGE_RESIZABLE);
  size_t before = th_heap_bytes();
  CHECK_ERROR("not resizable", THCudaTensor_resize2d(state, matrix, 10, 10));
  CHECK_ERROR("cuda runtime error (2) : out of memory", THCudaTensor_resize2d(state, other, 1 << 20, 1 << 20));
  CHECK_ERROR("4398046511104 bytes", THCudaTensor_newWithSize1d(state, 1L << 40));
  CHECK_REJECTED(THCudaTensor_newWithSize2d(state, 1L << 32, 1L << 32));
  CHECK_ARG_ERROR(2, "invalid size", THCudaStorage_newWithSize(state, (1L << 62) + 4));
  CHECK_ARG_ERROR(2, "invalid size", THCudaStorage_resize(state, other->storage, -1));
  CHECK_ARG_ERROR(2, "sizes do not match", THCudaTensor_copy(state, matrix, other));
  CHECK_ARG_ERROR(2, "index out of bounds", THCudaStorage_get(state, matrix->storage, 6));
  CHECK_ARG_ERROR(2, "out of range", THCudaTensor_set2d(state, matrix, 0, 3, 1));
  CHECK_ARG_ERROR(1, "one dimension", THCudaTensor_get1d(state, matrix, 0));
  CHECK_REJECTED(THCudaTensor_newNarrow(state, matrix, 1, 2, 2));
  CHECK_REJECTED(THCudaTensor_newView(state, matrix, sizes));
  CHECK_ERROR("index 3 of entry 0 is out of range", THCSFloatTensor_newWithTensorAndSize(state, indices, matrix, sizes));
  CHECK_ARG_ERROR(1, "THCudaInit", THCudaStorage_new(&(THCState){0}));
  CHECK(th_heap_bytes() == before && device_blocks() == 3 && matrix->size[0] == 2);
  CHECK_FLOATS(matrix, 0, 1, 2, 3, 4, 5);
  CHECK_FLOATS(other, 0, 1, 2, 3);
}

static void count_error(const char *message, void *count) { (void)message, ++*(int *)count; }
static void count_argument_error(int argument, const char *message, void *count) { (void)argument, count_error(message, count); }

CASE(thc_call_gives_null_if_the_handler_returns) {
  int errors = 0;
  THCudaTensor *matrix = counting(2, 2);
  THSetErrorHandler(count_error, &errors), THSetArgErrorHandler(count_argument_error, &errors);
  CHECK(THCudaTensor_newSelect(state, matrix, 5, 0) == NULL);
  CHECK(THCudaTensor_newWithSize1d(state, 1L << 40) == NULL);
  THCudaTensor_narrow(state, matrix, NULL, 0, 1, 5);
  CHECK(errors == 3 && matrix->storage->refcount == 1);
  CHECK_FLOATS(matrix, 0, 1, 2, 3);
}
