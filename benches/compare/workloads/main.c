/* Runs one workload against one library and prints: name, nanoseconds per operation, peak MiB. */
#define _GNU_SOURCE
#include "abi.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void *library;
static _Thread_local double started;
unsigned long first_seed = 1;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e9 + t.tv_nsec;
}

void start_clock(void) { started = now(); }

void *symbol(const char *name) {
  void *address = dlsym(library, name);
  if (!address) {
    fprintf(stderr, "missing symbol %s\n", name);
    exit(2);
  }
  return address;
}

void touch(char *block, size_t from, size_t to) {
  for (size_t at = from; at < to; at += 4096) ((volatile char *)block)[at] = 1;
}

static void *run_workload(void *workload) { return (void *)((long (*)(void))workload)(); }

long on_two_threads(long (*workload)(void)) {
  pthread_t threads[2];
  long operations = 0;
  start_clock();
  for (int i = 0; i < 2; i++)
    if (pthread_create(&threads[i], NULL, run_workload, (void *)workload)) abort();
  for (int i = 0; i < 2; i++) {
    void *done;
    pthread_join(threads[i], &done);
    operations += (long)done;
  }
  return operations;
}

static long peak_mib(void) {
  char line[128];
  long kib = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (status && fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kib);
  if (status) fclose(status);
  return kib / 1024;
}

static long run(const char *name) {
  const Workload *groups[] = {heap_workloads, tensor_workloads};
  for (int g = 0; g < 2; g++)
    for (const Workload *w = groups[g]; w->name; w++)
      if (!strcmp(w->name, name)) return w->run();
  return replay_trace(name);
}

/* The loader ignores a missing preload, and some builds of an allocator don't export malloc. */
static int preload_is_idle(void) {
  const char *preload = getenv("LD_PRELOAD");
  Dl_info owner;
  return preload && *preload && dladdr(dlsym(RTLD_DEFAULT, "malloc"), &owner) &&
         strstr(owner.dli_fname, "libc.so");
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s LIBRARY WORKLOAD|TRACE_FILE|--version\n", argv[0]);
    return 2;
  }
  if (preload_is_idle()) {
    fprintf(stderr, "%s does not replace malloc\n", getenv("LD_PRELOAD"));
    return 2;
  }
  if (!(library = dlopen(argv[1], RTLD_NOW))) {
    fprintf(stderr, "%s\n", dlerror());
    return 2;
  }
  if (!strcmp(argv[2], "--version")) {
    const char *(*thalloc_version)(void) = (const char *(*)(void))dlsym(library, "th_version");
    if (thalloc_version) printf("thalloc %s on ", thalloc_version());
    print_malloc_version();
    return 0;
  }
  if (getenv("BENCH_SEED")) first_seed = strtoul(getenv("BENCH_SEED"), NULL, 10);
  long operations = run(argv[2]);
  double elapsed = now() - started;
  printf("%s %.2f %ld\n", argv[2], elapsed / operations, peak_mib());
  return 0;
}
