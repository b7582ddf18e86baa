#ifndef THC_GENERIC_FILE
#define THC_GENERIC_FILE "generic/THCStructs.h"
#else

typedef struct THCStorage {
  real *data;
  ptrdiff_t size; /* in elements */
  int refcount;
  char flag; /* TH_STORAGE_ bits */
  THCDeviceAllocator *allocator;
  void *allocatorContext;
  struct THCStorage *view;
  int device;
} THCStorage;

typedef struct THCTensor {
  long *size, *stride;
  int nDimension;
  THCStorage *storage; /* NULL until the tensor first has elements */
  ptrdiff_t storageOffset;
  int refcount;
  char flag;
} THCTensor;

#endif
