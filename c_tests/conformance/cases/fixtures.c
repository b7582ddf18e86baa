/* Objects and callbacks that several scenarios use. */
#include "cases.h"

#include <dlfcn.h>

long bytes_in_use(void) {
  if (shrinkage() == 1) return resident_bytes();
  size_t (*heap_bytes)(void) = dlsym(dlopen(getenv("TH_LIBRARY"), RTLD_NOW), "th_heap_bytes");
  CHECK(heap_bytes);
  return (long)heap_bytes();
}

static void *counted_malloc(void *context, ptrdiff_t bytes) {
  Calls *calls = context;
  if (calls->refuse) trap_raise(ERROR, 0, "refused");
  calls->mallocs++;
  return malloc((size_t)bytes);
}

static void *counted_realloc(void *context, void *block, ptrdiff_t bytes) {
  Calls *calls = context;
  if (calls->refuse) trap_raise(ERROR, 0, "refused");
  calls->reallocs++;
  return realloc(block, (size_t)bytes);
}

/* Only records the call, so a wrong free is reported rather than crashing. */
static void counted_free(void *context, void *block) {
  Calls *calls = context;
  calls->frees++;
  calls->last_freed = block;
}

Allocator counting = {counted_malloc, counted_realloc, counted_free};
Allocator counting_without_realloc = {counted_malloc, NULL, counted_free};

float *floats(const Storage *s) { return s->data; }

Tensor *numbered(long rows, long columns) {
  Tensor *t = FT.newWithSize2d(rows, columns);
  for (long i = 0; i < rows * columns; i++) floats(t->storage)[i] = (float)i;
  return t;
}

void count_call(void *counter) { ++*(int *)counter; }

void check_shape(const Tensor *t, const char *expected) {
  char actual[512] = "";
  FILE *text = fmemopen(actual, sizeof actual, "w");
  for (int d = 0; d < t->nDimension; d++) fprintf(text, d ? "x%ld" : "%ld", t->size[d]);
  for (int d = 0; d < t->nDimension; d++) fprintf(text, d ? ",%ld" : "/%ld", t->stride[d]);
  fprintf(text, "+%td", t->storageOffset);
  fclose(text);
  if (strcmp(actual, expected)) fail("shape is %s, expected %s", actual, expected);
}

void before_each_case(void) {
  const char *library = getenv("TH_LIBRARY");
  if (!library) fail("TH_LIBRARY must name the library to test");
  load_library(library);
  install_trap(fail_on_stray_error);
}
