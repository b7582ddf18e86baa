#include "TH.h"
#include <TH/TH.h>
#include <thalloc.h>

#if __has_include(<THC/THC.h>)
#error "the TH target would shadow a real cutorch's headers"
#endif

int main(void) {
  THFloatTensor *tensor = THFloatTensor_newWithSize2d(10, 10);
  if (th_heap_bytes() < 400 || tensor->storage->allocator != &THDefaultAllocator) return 1;
  THFloatTensor_free(tensor);
  return puts(th_version()) < 0;
}
