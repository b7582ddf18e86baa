/* Sparse device tensors, as in early PyTorch. */
#ifndef THCS_INC
#define THCS_INC

#include "THC.h"

/* In generic code: THCSFloatTensor where Real is Float. */
#define THCSTensor TH_CONCAT_3(THCS, Real, Tensor)
#define THCSTensor_(name) TH_CONCAT_4(THCS, Real, Tensor_, name)
#define THCIndexTensor THCudaLongTensor
#define THCIndexTensor_(name) THCudaLongTensor_##name

#include "generic/THCSStruct.h"
#include "THCGenerateAllTypes.h"

#include "generic/THCSTensor.h"
#include "THCGenerateAllTypes.h"

#endif
