/* Tensors: strided views of a storage. */
#ifndef TH_TENSOR_INC
#define TH_TENSOR_INC

#include "THStorage.h"
#include "THTensorApply.h"
#include "THTensorMacros.h"

/* In generic code: THFloatTensor and THFloatTensor_name, where Real is Float. */
#define THTensor TH_CONCAT_3(TH, Real, Tensor)
#define THTensor_(name) TH_CONCAT_4(TH, Real, Tensor_, name)

#define TH_TENSOR_REFCOUNTED 1 /* without it, retain and free do nothing */

#include "generic/THTensor.h"
#include "THGenerateEveryType.h"

#endif
