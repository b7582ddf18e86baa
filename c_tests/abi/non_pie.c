/* A non-PIE program holds its own copies of the library's data symbols. The library must use those
 * copies, both to compare and to call. */
#include "harness.h"

#include <TH/TH.h>
#include <thalloc.h>

CASE(non_pie_default_allocator_has_one_address) {
  CHECK(THFloatStorage_new()->allocator == &THDefaultAllocator);
  CHECK(THLongStorage_newWithSize(3)->allocator == &THDefaultAllocator);
  CHECK(THByteStorage_newWithData(malloc(4), 4)->allocator == &THDefaultAllocator);
  for (int round = 0; round < 3; round++) { /* recycled tensors too */
    THDoubleTensor *t = THDoubleTensor_newWithSize2d(2, 3);
    CHECK(t->storage->allocator == &THDefaultAllocator);
    THDoubleTensor_free(t);
  }
}

CASE(non_pie_map_allocator_has_one_address) {
  write_file("abcd", 4);
  THByteStorage *mapped = THByteStorage_newWithMapping(file_name, 0, 0);
  CHECK(mapped->allocator == &THMapAllocator);
  CHECK_EQ(mapped->data[3], 'd');
  THByteStorage_free(mapped);
}

static THAllocator original;
static int mallocs, reallocs, frees;

static void *patched_malloc(void *context, ptrdiff_t bytes) {
  mallocs++;
  return original.malloc(context, bytes);
}

static void *patched_realloc(void *context, void *block, ptrdiff_t bytes) {
  reallocs++;
  return original.realloc(context, block, bytes);
}

static void patched_free(void *context, void *block) {
  frees++;
  original.free(context, block);
}

static void use_a_tensor(void) {
  THFloatTensor *t = THFloatTensor_newWithSize1d(10);
  THFloatTensor_resize1d(t, 1000);
  THFloatTensor_free(t);
}

CASE(non_pie_patched_default_allocator_is_called) {
  for (int i = 0; i < 10; i++) use_a_tensor(); /* a warm cache must not bypass the patch */
  original = THDefaultAllocator;
  THDefaultAllocator = (THAllocator){patched_malloc, patched_realloc, patched_free};
  for (int i = 0; i < 10; i++) use_a_tensor();
  THDefaultAllocator = original;
  use_a_tensor();
  CHECK_EQ(mallocs, 10);
  CHECK_AT_LEAST(reallocs, 10); /* the data may start empty and grow */
  CHECK_EQ(frees, 10);
}

CASE(non_pie_one_patched_member_is_enough) {
  THFloatTensor *made_before = THFloatTensor_newWithSize1d(10);
  original = THDefaultAllocator;
  THDefaultAllocator.free = patched_free;
  THFloatTensor_free(made_before);
  use_a_tensor();
  CHECK_EQ(frees, 2);
}

CASE(non_pie_patched_map_allocator_is_called) {
  write_file("abcd", 4);
  original = THMapAllocator;
  THMapAllocator = (THAllocator){patched_malloc, patched_realloc, patched_free};
  THByteStorage_free(THByteStorage_newWithMapping(file_name, 4, 0));
  CHECK_EQ(mallocs, 1);
  CHECK_EQ(frees, 1);
}

CASE(non_pie_program_that_takes_the_address_of_malloc_gets_memory_back) {
  void *(*volatile allocate)(size_t) = malloc;
  static void *blocks[30000];
  free(allocate(1));
  long start = resident_bytes();
  for (size_t i = 0; i < COUNT_OF(blocks); i++) memset(blocks[i] = th_alloc(3000), 1, 3000);
  CHECK_AT_LEAST(resident_bytes() - start, 80 * MIB);
  for (size_t i = 0; i < COUNT_OF(blocks); i++)
    if (i % 1000 != 999) th_free(blocks[i]); /* so that the heap cannot just shrink */
  th_trim();
  CHECK_AT_MOST(resident_bytes() - start, 16 * MIB);
}
