/* A plug-in whose constructor waits for a thread that makes the library's first call. All that
 * time, dlopen holds the loader's lock. */
#include <pthread.h>
#include <stdlib.h>

#include <thalloc.h>

static void *allocate(void *unused) {
  (void)unused;
  return th_alloc(100);
}

__attribute__((constructor)) static void start(void) {
  pthread_t thread;
  void *block = NULL;
  if (pthread_create(&thread, NULL, allocate, NULL) || pthread_join(thread, &block) || !block)
    abort();
  th_free(block);
}
