/* The memory layer of Torch7's TH, as libthalloc implements it. TH's maths, random numbers and
 * files are not here: code that uses them keeps TH's own headers, which work with libthalloc too. */
#ifndef TH_INC
#define TH_INC

#include "THAtomic.h"
#include "THGeneral.h"
#include "THSize.h"
#include "THStorage.h"
#include "THTensor.h"
#include "THTensorApply.h"
#include "THTensorDimApply.h"

#endif
