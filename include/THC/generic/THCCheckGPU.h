#ifndef THC_GENERIC_FILE
#define THC_GENERIC_FILE "generic/THCCheckGPU.h"
#else

/* Whether each of `count` tensors is NULL, has no storage, or is on the current device. */
static inline int THCTensor_(checkGPU)(THCState *state, unsigned count, ...) {
  const THCStream *current = THCState_getStream(state);
  int agree = current != NULL;
  va_list tensors;
  va_start(tensors, count);
  while (agree && count--) {
    const THCTensor *tensor = va_arg(tensors, THCTensor *);
    agree = !tensor || !tensor->storage || tensor->storage->device == current->device;
  }
  va_end(tensors);
  return agree;
}

#endif
