/* Device tensors, and their copies. */
#ifndef THC_TENSOR_INC
#define THC_TENSOR_INC

#include <TH/THTensor.h>
#include "THCStorage.h"
#include "THCStream.h"

#define THC_DESC_BUFF_LEN TH_DESC_BUFF_LEN
typedef THDescBuff THCDescBuff;

#include "generic/THCTensor.h"
#include "THCGenerateAllTypes.h"

#include "generic/THCTensorToHost.h"
#include "THCGenerateAllTypes.h"

#include "generic/THCCheckGPU.h"
#include "THCGenerateAllTypes.h"

#endif
