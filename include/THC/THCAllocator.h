/* Allocators for host storages. Each free first waits for the current device. */
#ifndef THC_ALLOCATOR_INC
#define THC_ALLOCATOR_INC

#include "THCGeneral.h"

THC_API THAllocator THCudaHostAllocator; /* pinned memory */
THC_API THAllocator THCUVAAllocator;     /* managed memory */

#endif
