#include <stdio.h>
#include <thalloc.h>

void *THCCachingAllocator_get(void);

int main(void) { return !THCCachingAllocator_get() || puts(th_version()) < 0; }
