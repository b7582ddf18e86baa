#include <stdio.h>
#include <string.h>
#include <thalloc.h>

#if __has_include(<TH/TH.h>) || __has_include("TH.h") || __has_include(<THC/THC.h>)
#error "the native target would shadow a real Torch7's headers"
#endif

int main(void) {
  void *block = th_alloc(100);
  if (th_heap_bytes() < 100 || strcmp(th_version(), THALLOC_VERSION) != 0) return 1;
  th_free(block);
  return puts(th_version()) < 0;
}
