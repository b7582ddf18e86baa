/* Commits the fault that its argument names, in a function that is not exported. */
#include <TH/TH.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <thalloc.h>
#include <unistd.h>

#define PLANTED static __attribute__((noinline))

static volatile char sink;

PLANTED void leak_blocks(void) {
  for (volatile int i = 0; i < 10; i++) *(volatile char *)THAlloc(1000) = 1;
}

PLANTED void leak_tensor(void) { *THFloatTensor_data(THFloatTensor_newWithSize2d(30, 40)) = 1; }

PLANTED void free_twice(void) {
  void *block = THAlloc(100);
  THFree(block);
  THFree(block);
  sink = 0;
}

PLANTED void write_past_the_end(bool frees) {
  volatile char *block = THAlloc(100);
  block[100] = 1;
  if (frees) THFree((void *)block);
  sink = 0;
}

PLANTED void write_after_free(void) {
  volatile char *block = THAlloc(100);
  THFree((void *)block);
  block[5] = 1;
}

PLANTED void write_past_a_shrunk_block(void) {
  volatile char *block = THRealloc(THAlloc(100), 90);
  block[95] = 1;
  THFree((void *)block);
}

PLANTED void write_to_a_pool_buffer(bool is_idle) {
  th_pool *pool;
  th_tensor *tensor;
  volatile char *data = NULL;
  if (th_pool_new("pool", TH_MEMORY_HOST, NULL, &pool)) abort();
  for (int i = 0; i < 2; i++) {
    if (th_pool_acquire(pool, TH_DTYPE_BYTE, 1, (int64_t[]){100}, &tensor)) abort();
    (data = th_tensor_data(tensor))[5] = 1;
    th_pool_release(pool, tensor);
  }
  if (is_idle) data[5] = 1;
  th_pool_destroy(pool);
}

static void *freed_at_exit;

static void free_at_exit(void) { THFree(freed_at_exit); }

int main(int argc, char **argv) {
  const char *fault = argc > 1 ? argv[1] : "";
  atexit(free_at_exit);
  freed_at_exit = THAlloc(77);
  write_to_a_pool_buffer(!strcmp(fault, "idle"));
  if (!strcmp(fault, "leak")) leak_blocks(), leak_tensor();
  if (!strcmp(fault, "twice")) free_twice();
  if (!strcmp(fault, "overrun")) write_past_the_end(true);
  if (!strcmp(fault, "kept-overrun")) write_past_the_end(false);
  if (!strcmp(fault, "stale")) write_after_free();
  if (!strcmp(fault, "shrunk")) write_past_a_shrunk_block();
  if (!strcmp(fault, "libc")) free(THAlloc(100 << 20));
  if (!strcmp(fault, "fork")) {
    leak_blocks();
    if (fork()) wait(NULL);
  }
  return 0;
}
