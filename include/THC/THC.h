/* The memory layer of cutorch's THC, as libthalloc_thc implements it. THC's maths is not here.
 * Link with -lthalloc_thc -lthalloc, and with no libTHC. */
#ifndef THC_INC
#define THC_INC

#include "THCAllocator.h"
#include "THCCachingAllocator.h"
#include "THCCachingHostAllocator.h"
#include "THCGeneral.h"
#include "THCStorage.h"
#include "THCStream.h"
#include "THCTensor.h"

#endif
