/* TH_TENSOR_DIM_APPLY(type, t, dim, code) runs the code once for each line of t along dim. A line
 * starts at t_data and has t_size elements, t_stride apart. DIM_APPLY2 and DIM_APPLY3 walk tensors
 * whose sizes agree in every other dimension.
 *
 * TH_TENSOR_DIM_APPLY_counter holds the line's indices, of which the first changes fastest. Code
 * that jumps out passes it to THFree first. Names that end in an underscore are private. */
#ifndef TH_TENSOR_DIM_APPLY_INC
#define TH_TENSOR_DIM_APPLY_INC

#include "THTensorApply.h"

/* The indices of the first line. NULL if there is no line. */
static inline long *THLines_first_(const long *size, int dims, int along) {
  long *index;
  int dim;
  for (dim = 0; dim < dims; dim++)
    if (dim != along && size[dim] < 1) return NULL;
  index = (long *)THAlloc((ptrdiff_t)sizeof(long) * dims);
  for (dim = 0; index && dim < dims; dim++) index[dim] = 0;
  return index;
}

/* Returns 0 after the last line. */
static inline int THLines_next_(long *index, const long *size, int dims, int along) {
  int dim;
  for (dim = 0; dim < dims; dim++) {
    if (dim == along) continue;
    if (++index[dim] < size[dim]) return 1;
    index[dim] = 0;
  }
  return 0;
}

static inline long THLines_offset_(const long *index, const long *stride, int dims) {
  long offset = 0;
  while (dims-- > 0) offset += index[dims] * stride[dims];
  return offset;
}

static inline int THLines_agree_(const long *a, const long *b, int dims, int along) {
  while (dims-- > 0)
    if (dims != along && a[dims] != b[dims]) return 0;
  return 1;
}

#define TH_LINES_AGREE_(a, b, dim) THLines_agree_(a->size, b->size, a->nDimension, dim)
#define TH_LINES_MISSING_(t, dim) ((dim) < 0 || (dim) >= t->nDimension)
#define TH_LINES_REFUSE_(t, dim) \
  THError("invalid dimension %d (expected to be 0 <= dim < %d)", (int)(dim), t->nDimension)

#define TH_LINE_DECLARE_(type, t, dim) \
  type *t##_data = t->storage->data + t->storageOffset + \
                   THLines_offset_(TH_TENSOR_DIM_APPLY_counter, t->stride, t->nDimension); \
  long t##_size = t->size[dim], t##_stride = t->stride[dim]; \
  (void)t##_data, (void)t##_size, (void)t##_stride;

#define TH_LINES_(t, dim, ...) \
  long *TH_TENSOR_DIM_APPLY_counter = THLines_first_(t->size, t->nDimension, dim); \
  int TH_TENSOR_DIM_APPLY_hasFinished = !TH_TENSOR_DIM_APPLY_counter; \
  for (; !TH_TENSOR_DIM_APPLY_hasFinished; \
       TH_TENSOR_DIM_APPLY_hasFinished |= \
       !THLines_next_(TH_TENSOR_DIM_APPLY_counter, t->size, t->nDimension, dim)) { \
    __VA_ARGS__ \
  } \
  THFree(TH_TENSOR_DIM_APPLY_counter);

#define TH_TENSOR_DIM_APPLY(type, t, dim, ...) \
  { \
    if (TH_LINES_MISSING_(t, dim)) { \
      TH_LINES_REFUSE_(t, dim); \
    } else { \
      TH_LINES_(t, dim, TH_LINE_DECLARE_(type, t, dim) {__VA_ARGS__}) \
    } \
  }

#define TH_TENSOR_DIM_APPLY2(a_type, a, b_type, b, dim, ...) \
  { \
    if (TH_LINES_MISSING_(a, dim)) { \
      TH_LINES_REFUSE_(a, dim); \
    } else if (a->nDimension != b->nDimension || !TH_LINES_AGREE_(a, b, dim)) { \
      TH_DESCRIBE_(a); \
      TH_DESCRIBE_(b); \
      THError(a->nDimension == b->nDimension \
                  ? "Expected %s %s and %s %s to have the same size in dimension %d" \
                  : "inconsistent tensor size, expected %s %s and %s %s to have the same number " \
                    "of dimensions", \
              TH_NAME_AND_SHAPE_(a), TH_NAME_AND_SHAPE_(b), (int)(dim)); \
    } else { \
      TH_LINES_(a, dim, \
                TH_LINE_DECLARE_(a_type, a, dim) TH_LINE_DECLARE_(b_type, b, dim) {__VA_ARGS__}) \
    } \
  }

#define TH_TENSOR_DIM_APPLY3(a_type, a, b_type, b, c_type, c, dim, ...) \
  { \
    int TH_ranks_agree_ = a->nDimension == b->nDimension && a->nDimension == c->nDimension; \
    if (TH_LINES_MISSING_(a, dim)) { \
      TH_LINES_REFUSE_(a, dim); \
    } else if (!TH_ranks_agree_ || !TH_LINES_AGREE_(a, b, dim) || !TH_LINES_AGREE_(a, c, dim)) { \
      TH_DESCRIBE_(a); \
      TH_DESCRIBE_(b); \
      TH_DESCRIBE_(c); \
      THError(TH_ranks_agree_ \
                  ? "Expected %s %s, %s %s and %s %s to have the same size in dimension %d" \
                  : "inconsistent tensor size, expected %s %s, %s %s and %s %s to have the same " \
                    "number of dimensions", \
              TH_NAME_AND_SHAPE_(a), TH_NAME_AND_SHAPE_(b), TH_NAME_AND_SHAPE_(c), (int)(dim)); \
    } else { \
      TH_LINES_(a, dim, \
                TH_LINE_DECLARE_(a_type, a, dim) TH_LINE_DECLARE_(b_type, b, dim) \
                TH_LINE_DECLARE_(c_type, c, dim) {__VA_ARGS__}) \
    } \
  }

#endif
