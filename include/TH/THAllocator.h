/* Where a storage's data comes from. */
#ifndef TH_ALLOCATOR_INC
#define TH_ALLOCATOR_INC

#include "THGeneral.h"

/* Without realloc, a resize is malloc, a copy and free. */
typedef struct THAllocator {
  void *(*malloc)(void *context, ptrdiff_t bytes);
  void *(*realloc)(void *context, void *block, ptrdiff_t bytes);
  void (*free)(void *context, void *block);
} THAllocator;

TH_API THAllocator THDefaultAllocator;       /* THAlloc, THRealloc and THFree */
TH_API THAllocator THMapAllocator;           /* a file or shared memory */
TH_API THAllocator THRefcountedMapAllocator; /* shared memory that its last user removes */

/* The context of both map allocators. With no flag, the mapping is a private copy of a file. */
typedef struct THMapAllocatorContext_ THMapAllocatorContext;

#define TH_ALLOCATOR_MAPPED_SHARED 1    /* writes reach the file, which is created or grown */
#define TH_ALLOCATOR_MAPPED_SHAREDMEM 2 /* the name is that of POSIX shared memory */
#define TH_ALLOCATOR_MAPPED_EXCLUSIVE 4 /* fail if it exists */
#define TH_ALLOCATOR_MAPPED_NOCREATE 8  /* fail if it does not */
#define TH_ALLOCATOR_MAPPED_KEEPFD 16   /* keep the descriptor open until the mapping is freed */
#define TH_ALLOCATOR_MAPPED_FROMFD 32   /* take over the context's descriptor */
#define TH_ALLOCATOR_MAPPED_UNLINK 64   /* remove the name once it is mapped */

#include "declared/THAllocator.h"

#endif
