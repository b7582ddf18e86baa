#include "fixtures.h"

#include <fcntl.h>
#include <sys/mman.h>

long *list(long a, long b, long c, long d) {
  static long lists[8][4];
  static unsigned next;
  long *values = lists[next++ % COUNT_OF(lists)];
  values[0] = a, values[1] = b, values[2] = c, values[3] = d;
  return values;
}

long *ones() {
  static long values[20] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2};
  return values;
}

float *some_floats() {
  static float values[24];
  for (int at = 0; at < 24; at++) values[at] = (float)(at % 5);
  return values;
}

static th_storage *new_storage(long count, th_dtype dtype, bool on_host) {
  th_storage *made, *values;
  if (!on_host && place & OWN)
    CHECK_OK(th_storage_new_with_allocator(dtype, count, (th_allocator *)&own_allocator, nullptr, &made));
  else
    CHECK_OK(th_storage_new(dtype, count, on_host ? TH_MEMORY_HOST : memory, &made));
  CHECK_OK(th_storage_borrow(TH_DTYPE_FLOAT, some_floats(), count, TH_MEMORY_HOST, TH_READ_ONLY, &values));
  CHECK_OK(th_storage_copy(made, values));
  CHECK_OK(th_storage_release(values));
  return made;
}

th_storage *storage(long count, th_dtype dtype) { return hold(new_storage(count, dtype, false), count); }

static th_tensor *tensor_over(th_storage *elements, long *sizes, long *strides) {
  th_tensor *made;
  CHECK_OK(th_tensor_from_storage(elements, 0, 2, sizes, strides, &made));
  CHECK_OK(th_storage_release(elements));
  return hold(made, 24);
}

th_tensor *matrix(th_dtype dtype) { return tensor_over(new_storage(24, dtype, false), list(4, 6), nullptr); }
th_tensor *transposed() { return tensor_over(new_storage(24, TH_DTYPE_FLOAT, false), list(6, 4), list(1, 6)); }
th_tensor *host_matrix(th_dtype dtype) { return tensor_over(new_storage(24, dtype, true), list(4, 6), nullptr); }

THLongStorage *shape(long a, long b, long c) {
  THLongStorage *made = THLongStorage_newWithSize(1 + !!b + !!c);
  THLongStorage_rawCopy(made, list(a, b, c));
  return hold(made);
}

THFloatStorage *old_storage(long count) {
  THFloatStorage *made = THFloatStorage_newWithSize(count);
  THFloatStorage_rawCopy(made, some_floats());
  return hold(made, count);
}

THFloatTensor *old_matrix() {
  THFloatTensor *made = THFloatTensor_newWithSize2d(4, 6);
  THFloatStorage_rawCopy(made->storage, some_floats());
  return hold(made, 24);
}

THFloatTensor *old_transposed() {
  THFloatTensor *made = old_matrix();
  THFloatTensor_transpose(made, nullptr, 0, 1);
  return made;
}

THFloatTensor *old_empty() { return hold(THFloatTensor_new(), 0); }

static void say_block(Object &object) { say_bytes(object, object.pointer, (size_t)object.known); }

const Kind heap_block = {say_block, th_free}, own_block = {say_block, free};

float *floats_to_give(const Kind &kind, void *block) {
  watch(kind, memcpy(block, some_floats(), 24 * sizeof(float)), 24 * sizeof(float));
  return given((float *)block);
}

static void say_file(Object &object) {
  static char bytes[1 << 16];
  int fd = open(file_name, O_RDONLY);
  long length = fd < 0 ? -1 : read(fd, bytes, sizeof bytes);
  say(object, "file of %ld, shared memory %d ", length, shm_exists());
  say_bytes(object, bytes, length < 0 ? 0 : (size_t)length);
  if (fd >= 0) close(fd);
}

const char *file_of(long bytes) {
  static const Kind file = {say_file, [](void *) { unlink(file_name), shm_unlink(shm_name); }};
  if (bytes >= 0) write_file(some_floats(), (size_t)bytes);
  watch(file, file_name, 0);
  return file_name;
}
