/* What the files of the random walk share.
 *
 * Two rules keep transcripts reproducible:
 *  - an expression draws at most one random number, since C leaves evaluation order open;
 *  - between steps every pooled tensor fits its storage and every element is initialised. */
#ifndef WALK_H
#define WALK_H

#include "../common/abi.h"
#include "trap.h"

enum {
  TENSOR_SLOTS = 5,
  STORAGE_SLOTS = 3,
  MAX_DIMS = 7,
  MAX_ELEMENTS = 2000,
  SPARE_FLAG = 32 /* means nothing to the library, which must still carry it */
};

/* random.c */
void seed_random(uint64_t seed);
uint64_t random_bits(void);
long between(long low, long high); /* both ends included */
bool one_in(long n);
long index_into(long size); /* now and then just out of range */

/* scalar.c: elements of any type, and the calls that pass them by value */
typedef union {
  uint8_t u8;
  int8_t i8;
  int16_t i16;
  int32_t i32;
  int64_t i64;
  float f32;
  double f64;
  Half f16;
} Scalar;

Scalar random_scalar(Type type);
void randomise(Type type, void *data, long first, long end);
void make_castable(Type from, Type to, Storage *source);
void say_scalar(Type type, Scalar value);
Storage *storage_of_values(Type type, int count, const Scalar *values);
void storage_fill(Type type, Storage *s, Scalar value);
void storage_set(Type type, Storage *s, long index, Scalar value);
Scalar storage_get(Type type, Storage *s, long index);
void tensor_set(Type type, Tensor *t, int dims, const long *index, Scalar value);
Scalar tensor_get(Type type, Tensor *t, int dims, const long *index);

/* geometry.c: the walk's own arithmetic on shapes, used to stay on defined ground */
typedef struct {
  int dims;
  bool strided; /* false: no strides are passed, and all of `stride` is -1 */
  long size[MAX_DIMS], stride[MAX_DIMS];
} Shape;

Shape random_shape(int dims, bool strided);
Shape shape_of(const Tensor *t);
Shape shape_with_count(long count);
void scatter_strides(Shape *shape);
long count_of(const Tensor *t);
long end_of(const Tensor *t);
bool overlaps_itself(const Tensor *t);
bool can_take_shape(const Tensor *t, const Storage *s, long offset, const Shape *shape);

/* pool.c: the live objects; each slot owns one reference */
extern Tensor *tensors[TYPES][TENSOR_SLOTS];
extern Storage *storages[TYPES][STORAGE_SLOTS];

void fill_pool(void);
void drain_pool(void);
Tensor *pick_tensor(Type type);
Storage *pick_storage(Type type);
void keep_tensor(Type type, Tensor *t);
void keep_storage(Type type, Storage *s);
long size_needed(Type type, const Storage *s);
void initialise_from(Type type, Storage *s, long first);
const char *tensor_name(Type type, const Tensor *t);
const char *storage_name(Type type, const Storage *s);

/* allocator.c: custom allocators that count their calls */
extern Allocator with_realloc, without_realloc;
extern long live_blocks; /* its address is their context */

void say_allocator_calls(void);

/* transcript.c */
void begin_line(void);
void end_line(void);
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
void say_longs(const long *values, long count);
void say_shape(const Shape *shape);
void say_hash(const void *data, size_t bytes);
void say_storage(Type type, const Storage *s);
void say_tensor(Type type, const Tensor *t);
void say_pool_hash(Type type);
bool say_outcome(void); /* reports the last TRY; true if it raised nothing */

/* ops_*.c: a step returns false, before touching the library, if its draw is unusable */
typedef struct {
  bool (*run)(Type type);
  int weight;
} Op;

extern const Op general_ops[], size_ops[], storage_ops[], shape_ops[], view_ops[], access_ops[],
    copy_ops[];

#endif
