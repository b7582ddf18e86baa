#include "TH.h"
#include <TH/TH.h>
#include <thalloc.h>

int main(void) {
  THFloatTensor *tensor = THFloatTensor_newWithSize2d(10, 10);
  if (th_heap_bytes() < 400 || tensor->storage->allocator != &THDefaultAllocator) return 1;
  THFloatTensor_free(tensor);
  return puts(th_version()) < 0;
}
