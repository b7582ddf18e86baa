/* unload LIB: a plug-in host. It closes the library while a thread still holds cached blocks. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void *(*allocate)(size_t);
static void (*release)(void *);
static pthread_barrier_t step;

static void require(int condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "%s\n", what);
  exit(1);
}

static void *work(void *unused) {
  for (size_t bytes = 8; bytes < 1 << 22; bytes *= 2) {
    void *block = allocate(bytes);
    require(block != NULL, "th_alloc failed");
    release(block);
  }
  pthread_barrier_wait(&step);
  pthread_barrier_wait(&step);
  return unused;
}

int main(int argc, char **argv) {
  require(argc == 2, "usage: unload LIB");
  pthread_barrier_init(&step, NULL, 2);
  for (int round = 0; round < 20; round++) {
    void *library = dlopen(argv[1], RTLD_NOW);
    require(library != NULL, dlerror());
    allocate = (void *(*)(size_t))dlsym(library, "th_alloc");
    release = (void (*)(void *))dlsym(library, "th_free");
    require(allocate && release, "th_alloc or th_free is missing");

    pthread_t thread;
    require(pthread_create(&thread, NULL, work, NULL) == 0, "no thread");
    pthread_barrier_wait(&step);
    require(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "host calls loaded libcuda");
    require(dlclose(library) == 0, "dlclose failed");
    pthread_barrier_wait(&step);
    pthread_join(thread, NULL);
  }
  return 0;
}
