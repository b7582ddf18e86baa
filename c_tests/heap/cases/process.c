/* Fork and exit. */
#include "heap.h"

#include <dlfcn.h>
#include <stdatomic.h>

static atomic_bool stopping;

static void *churn(void *unused) {
  while (!stopping) {
    void *list = touched_list(100000, 8 + random_below(2000));
    push(&list, touched(8 + random_below(MIB)));
    free_list(&list);
  }
  return unused;
}

static void *trim_and_read(void *unused) {
  while (!stopping) {
    th_trim();
    for (int i = 0; i < 100; i++) CHECK_AT_MOST(live_bytes(), GIB);
  }
  return unused;
}

static void *use_once(void *unused) {
  th_free(touched(100));
  return unused;
}

static void *start_threads(void *unused) {
  while (!stopping) run_threads(1, use_once, NULL);
  return unused;
}

static void use_the_heap_and_exit(void) {
  long start = live_bytes();
  for (size_t bytes = 8; bytes < 4 * MIB; bytes *= 3) {
    void *list = touched_list(100000, bytes);
    free_list(&list);
  }
  THFloatTensor_free(THFloatTensor_newWithSize2d(3, 3));
  run_threads(1, use_once, NULL);
  th_trim();
  CHECK_EQ(live_bytes(), start);
  exit(0);
}

CASE(process_forks_while_other_threads_use_the_heap) {
  void *(*bodies[])(void *) = {churn, churn, trim_and_read, start_threads};
  pthread_t threads[COUNT_OF(bodies)];
  for (size_t i = 0; i < COUNT_OF(bodies); i++)
    CHECK(!pthread_create(&threads[i], NULL, bodies[i], NULL));
  for (int i = 0; i < shrunk(150); i++) CHECK_EQ(wait_for(start_child(use_the_heap_and_exit)), 0);
  stopping = true;
  for (size_t i = 0; i < COUNT_OF(bodies); i++) pthread_join(threads[i], NULL);
}

CASE(process_keeps_its_dlerror_across_the_first_call) {
  CHECK(dlerror() == NULL);
  CHECK(dlopen("./absent.so", RTLD_NOW) == NULL);
  th_free(touched(100));
  CHECK_CONTAINS(dlerror(), "absent.so");
}

static void *kept_until_exit;

static void free_at_exit(void) {
  free_list(&kept_until_exit);
  THFloatTensor_free(THFloatTensor_newWithSize1d(MB));
  CHECK_EQ(live_bytes(), 0);
  _exit(42);
}

static void exit_with_blocks(void) {
  atexit(free_at_exit); /* before the first call, so it runs after any handler of the library's */
  kept_until_exit = touched_list(MIB, 1000);
  exit(0);
}

CASE(process_frees_from_atexit) { CHECK_EQ(wait_for(start_child(exit_with_blocks)), 42); }

static void exit_during_churn(void) {
  pthread_t thread;
  for (int i = 0; i < 2; i++) CHECK(!pthread_create(&thread, NULL, churn, NULL));
  usleep(2000);
  exit(0);
}

CASE(process_exits_while_other_threads_use_the_heap) {
  for (int i = 0; i < shrunk(30); i++) CHECK_EQ(wait_for(start_child(exit_during_churn)), 0);
}
