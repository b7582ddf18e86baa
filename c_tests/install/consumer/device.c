#include "THC.h"
#include <THC/THC.h>
#include <thalloc.h>

int main(void) {
  THCState *state = THCState_alloc();
  if (!state) return 1;
  THCState_free(state);
  return puts(th_version()) < 0;
}
