/* Asks the process's malloc what it is. */
#define _GNU_SOURCE
#include "abi.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdio.h>

void print_malloc_version(void) {
  int (*mi_version)(void) = dlsym(RTLD_DEFAULT, "mi_version");
  int (*mallctl)(const char *, void *, size_t *, void *, size_t) = dlsym(RTLD_DEFAULT, "mallctl");
  const char *(*tc_version)(int *, int *, const char **) = dlsym(RTLD_DEFAULT, "tc_version");
  const char *text;
  size_t size = sizeof text;
  if (mi_version) {
    /* 2.0.9 is 209; later releases give the patch, and then the minor version, two digits. */
    int v = mi_version(), major = v < 1000 ? 100 : v < 10000 ? 1000 : 10000;
    int minor = v < 1000 ? 10 : 100;
    printf("mimalloc %d.%d.%d\n", v / major, v % major / minor, v % minor);
  } else if (mallctl && !mallctl("version", &text, &size, NULL, 0)) {
    printf("jemalloc %s\n", text);
  } else if (tc_version) {
    puts(tc_version(NULL, NULL, NULL));
  } else {
    printf("glibc %s\n", gnu_get_libc_version());
  }
}
