/* Storages: counted arrays of one element type. */
#ifndef TH_STORAGE_INC
#define TH_STORAGE_INC

#include "THAllocator.h"
#include "THGeneral.h"
#include "THHalf.h"

/* In generic code: THFloatStorage and THFloatStorage_name, where Real is Float. */
#define THStorage TH_CONCAT_3(TH, Real, Storage)
#define THStorage_(name) TH_CONCAT_4(TH, Real, Storage_, name)

#define TH_STORAGE_REFCOUNTED 1 /* without it, retain and free do nothing */
#define TH_STORAGE_RESIZABLE 2
#define TH_STORAGE_FREEMEM 4 /* the data goes back to the allocator */
#define TH_STORAGE_VIEW 8    /* it holds a reference to its view field */

/* Unchecked. */
#define TH_STORAGE_GET(storage, index) ((storage)->data[index])
#define TH_STORAGE_SET(storage, index, value) (TH_STORAGE_GET(storage, index) = (value))

#include "generic/THStructs.h"
#include "THGenerateEveryType.h"

#include "generic/THStorage.h"
#include "THGenerateEveryType.h"

#include "declared/THLongStorage.h"

#endif
