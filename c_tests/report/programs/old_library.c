/* Stands in for libTH, which `thalloc run` must take the place of. */
#include <stdlib.h>

void *THAlloc(long bytes) { return malloc(bytes); }
