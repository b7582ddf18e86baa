/* Atomic integers. */
#ifndef TH_ATOMIC_INC
#define TH_ATOMIC_INC

#include "THGeneral.h"
#include "declared/THAtomic.h"

/* They are lock-free, so they work in memory that processes share. */
#define TH_ATOMIC_IPC_REFCOUNT 1

#endif
