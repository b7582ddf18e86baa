/* DLPack 1's structs, declared as a user's dlpack.h declares them: after thalloc.h here, and before
 * it in the C++ cases. */
#ifndef CASES_DLPACK_H
#define CASES_DLPACK_H

#include <stdint.h>

enum { CPU = 1, CUDA = 2, CUDA_HOST = 3, ROCM = 10, CUDA_MANAGED = 13 };
enum { INT = 0, UINT = 1, FLOAT = 2, BFLOAT = 4 };
enum { READ_ONLY = 1 };

typedef struct {
  void *data;
  int32_t device_type, device_id, ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} DLTensor;

typedef struct DLManagedTensor {
  DLTensor dl_tensor;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensor *self);
} DLManagedTensor;

struct DLManagedTensorVersioned {
  uint32_t major, minor;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  DLTensor dl_tensor;
};
typedef struct DLManagedTensorVersioned Versioned;

#endif
