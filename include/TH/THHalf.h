/* IEEE binary16 numbers, as bits. */
#ifndef TH_HALF_H
#define TH_HALF_H

#include <stdint.h>

#include "THGeneral.h"

/* C++ mangles the first name of each into its symbols, so that stays as in TH. */
typedef struct { unsigned short x; } __THHalf, THHalf;
typedef struct { unsigned int x; } __THHalf2, THHalf2;

#define TH_HALF_ZERO 0x0U
#define TH_HALF_INF 0x7C00U
#ifndef TH_HALF_BITS_TO_LITERAL
#define TH_HALF_BITS_TO_LITERAL(bits) {bits}
#endif

#include "declared/THHalf.h"

#endif
