/* The calls that the allocation workloads make, straight on malloc, so that allocators can be
 * measured without libTH. It makes the blocks that TH's layout needs, with TH's alignment, but
 * checks and counts nothing: a peer runs faster here than under libTH. */
#include <TH/TH.h>

#include <stdlib.h>
#include <string.h>

static void *allocate(size_t bytes) {
  void *block = NULL;
  if (bytes <= 5120) block = malloc(bytes);
  else if (posix_memalign(&block, 64, bytes)) block = NULL;
  if (!block) abort();
  return block;
}

void *THAlloc(ptrdiff_t bytes) { return bytes ? allocate(bytes) : NULL; }

void *THRealloc(void *block, ptrdiff_t bytes) {
  return block ? realloc(block, bytes) : THAlloc(bytes);
}

void THFree(void *block) { free(block); }

static THFloatTensor *new_header(THFloatStorage *storage, int dimensions) {
  THFloatTensor *t = allocate(sizeof *t);
  *t = (THFloatTensor){.size = allocate(dimensions * sizeof(long)),
                       .stride = allocate(dimensions * sizeof(long)),
                       .nDimension = dimensions,
                       .storage = storage,
                       .refcount = 1};
  return t;
}

static THFloatTensor *new_tensor(int dimensions, const long *size) {
  THFloatTensor *t = new_header(allocate(sizeof *t->storage), dimensions);
  long elements = 1;
  for (int d = dimensions; d--; elements *= size[d]) {
    t->size[d] = size[d];
    t->stride[d] = elements;
  }
  *t->storage = (THFloatStorage){
      .data = allocate(elements * sizeof(float)), .size = elements, .refcount = 1};
  return t;
}

/* A view that starts at `first` along `dimension`, and drops that dimension if told to. */
static THFloatTensor *new_view(const THFloatTensor *source, int dimension, long first, int drop) {
  THFloatTensor *t = new_header(source->storage, source->nDimension - drop);
  __atomic_fetch_add(&t->storage->refcount, 1, __ATOMIC_RELAXED);
  t->storageOffset = source->storageOffset + first * source->stride[dimension];
  for (int d = 0; d < t->nDimension; d++) {
    int from = d + (drop && d >= dimension);
    t->size[d] = source->size[from];
    t->stride[d] = source->stride[from];
  }
  return t;
}

THFloatTensor *THFloatTensor_newWithSize2d(long a, long b) { return new_tensor(2, (long[]){a, b}); }

THFloatTensor *THFloatTensor_newWithSize3d(long a, long b, long c) {
  return new_tensor(3, (long[]){a, b, c});
}

THFloatTensor *THFloatTensor_newSelect(THFloatTensor *source, int dimension, long index) {
  return new_view(source, dimension, index, 1);
}

THFloatTensor *THFloatTensor_newNarrow(THFloatTensor *source, int dimension, long first, long size) {
  THFloatTensor *t = new_view(source, dimension, first, 0);
  t->size[dimension] = size;
  return t;
}

void THFloatTensor_free(THFloatTensor *t) {
  if (!t || __atomic_sub_fetch(&t->refcount, 1, __ATOMIC_ACQ_REL)) return;
  if (!__atomic_sub_fetch(&t->storage->refcount, 1, __ATOMIC_ACQ_REL)) {
    free(t->storage->data);
    free(t->storage);
  }
  free(t->size);
  free(t->stride);
  free(t);
}
