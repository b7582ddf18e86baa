/* The storage and the tensor of one element type. Clients may read, write and build them. */
#ifndef TH_GENERIC_FILE
#define TH_GENERIC_FILE "generic/THStructs.h"
#else

typedef struct THStorage {
  real *data;
  ptrdiff_t size; /* in elements */
  int refcount;
  char flag;
  THAllocator *allocator;
  void *allocatorContext;
  struct THStorage *view;
} THStorage;

typedef struct TH_CONCAT_3(TH, Real, Tensor) {
  long *size;
  long *stride;   /* in elements */
  int nDimension; /* with none there are no elements */
  THStorage *storage;
  ptrdiff_t storageOffset; /* in elements */
  int refcount;
  char flag;
} TH_CONCAT_3(TH, Real, Tensor);

#endif
