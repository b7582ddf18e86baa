#ifndef THC_GENERIC_FILE
#define THC_GENERIC_FILE "generic/THCSStruct.h"
#else

typedef struct THCSTensor {
  long *size;
  ptrdiff_t nnz;
  int nDimensionI, nDimensionV; /* the sparse dimensions, then the dense ones */
  THCudaLongTensor *indices;    /* nDimensionI by nnz */
  THCTensor *values;            /* nnz by the dense sizes */
  int coalesced;
  int refcount;
} THCSTensor;

#endif
