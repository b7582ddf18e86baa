/* The same work for each of the eight types, written as THC's clients write it. */
#include "thc_fixtures.h"

#include <stddef.h>

#define TYPED_CASE(name) CASE(name)

#include "generic/types.c"
#include <THC/THCGenerateAllTypes.h>

_Static_assert(sizeof(THCudaStorage) == 56 && offsetof(THCudaStorage, device) == 48, "THC's layout");
_Static_assert(sizeof(THCudaTensor) == 48 && offsetof(THCudaTensor, refcount) == 40, "THC's layout");
_Static_assert(sizeof(THCSFloatTensor) == 48 && offsetof(THCSFloatTensor, coalesced) == 40, "THCS's layout");
_Static_assert(sizeof(THCState) == 128 && offsetof(THCState, cudaDeviceAllocator) == 56, "cutorch's layout");
_Static_assert(sizeof(THCStream) == 16 && sizeof(THCDeviceAllocator) == 48, "THC's layout");
