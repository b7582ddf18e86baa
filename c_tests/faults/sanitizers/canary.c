/* canary MISTAKE: makes a mistake for a checker to report, or prints what the library sees. */
#define _GNU_SOURCE
#include <thalloc.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  volatile char *block = th_alloc(100);
  if (argc != 2 || !block) return 2;
  if (!strcmp(argv[1], "overrun")) block[100] = 1;
  th_free((void *)block);
  if (!strcmp(argv[1], "write_after_free")) block[0] = 1;
  if (!strcmp(argv[1], "none")) {
    Dl_info malloc_from;
    if (!dladdr(dlsym(RTLD_DEFAULT, "malloc"), &malloc_from)) return 2;
    printf("caches %s, malloc from %s\n", th_cached_bytes() ? "on" : "off", malloc_from.dli_fname);
  }
  return 0;
}
