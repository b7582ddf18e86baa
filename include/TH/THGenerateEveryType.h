/* Includes TH_GENERIC_FILE for all eight types. THGenerateAllTypes.h leaves out Half. */
#define THGenerateManyTypes
#include "THGenerateAllTypes.h"
#undef THGenerateManyTypes
#include "THGenerateHalfType.h"
