/* Preloaded: counts calls to glibc's allocator, and prints the count to stderr at exit. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void __libc_free(void *);

static long calls;

void *malloc(size_t bytes) { return calls++, __libc_malloc(bytes); }

void *calloc(size_t count, size_t bytes) { return calls++, __libc_calloc(count, bytes); }

void *realloc(void *block, size_t bytes) { return calls++, __libc_realloc(block, bytes); }

int posix_memalign(void **out, size_t alignment, size_t bytes) {
  calls++;
  return (*out = __libc_memalign(alignment, bytes)) ? 0 : ENOMEM;
}

void free(void *block) {
  calls += block != NULL;
  __libc_free(block);
}

__attribute__((destructor)) static void report(void) { fprintf(stderr, "%ld\n", calls); }
