/* Device storages, and their copies. */
#ifndef THC_STORAGE_INC
#define THC_STORAGE_INC

#include <TH/THStorage.h>
#include "THCGeneral.h"

/* In generic code: THCudaIntStorage where CReal is CudaInt, and THCudaStorage for floats. */
#define THCStorage TH_CONCAT_3(TH, CReal, Storage)
#define THCStorage_(name) TH_CONCAT_4(TH, CReal, Storage_, name)
#define THCTensor TH_CONCAT_3(TH, CReal, Tensor)
#define THCTensor_(name) TH_CONCAT_4(TH, CReal, Tensor_, name)

/* Unchecked, and only for code on the device. */
#define THC_STORAGE_GET TH_STORAGE_GET
#define THC_STORAGE_SET TH_STORAGE_SET

#include "generic/THCStructs.h"
#include "THCGenerateAllTypes.h"

#include "generic/THCStorage.h"
#include "THCGenerateAllTypes.h"

#include "generic/THCStorageToHost.h"
#include "THCGenerateAllTypes.h"

#endif
