/* Shapes as plain arrays. */
#ifndef TH_SIZE_INC
#define TH_SIZE_INC

#include "THGeneral.h"
#include "declared/THSize.h"

#endif
