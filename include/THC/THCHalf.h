/* Half-precision elements. */
#ifndef THC_HALF_CONVERSION_INC
#define THC_HALF_CONVERSION_INC

#include <TH/THHalf.h>
#include "THCGeneral.h"

#define CUDA_HALF_TENSOR 1

#if THC_HAS_TOOLKIT && defined(__cplusplus)
#include <cuda_fp16.h>
#else
typedef THHalf half;
#endif

#include "declared/THCHalf.h"

#endif
