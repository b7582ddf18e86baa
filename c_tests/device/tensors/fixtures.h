/* What the cases for device tensors share. */
#ifndef FIXTURES_H
#define FIXTURES_H

#include "device.h"

#define DIMS(...) (int32_t) COUNT_OF(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__})

/* A custom device over malloc, which ends the case if the library breaks its contract. */
typedef enum { MINIMAL, COMPLETE, DECLINING } mock_kind;

typedef struct {
  th_memory memory;
  mock_kind kind;
  size_t capacity; /* 0 for none */
  _Atomic size_t used;
  _Atomic long calls, buffers, allocations, host_transfers;
  long fail_at; /* the value of `calls` at which a callback returns -77 */
  void (*on_allocate)(void);
} mock;

th_device_ops mock_ops(mock_kind kind);
mock *register_mock(mock_kind kind, th_device_ops ops);
mock *new_mock(mock_kind kind);
void *new_mock_buffer(size_t bytes);
char *mock_bytes(void *buffer);

/* The host, the CUDA kinds, and a mock of each kind. Returns how many. */
enum { MOST_MEMORIES = 8 };
int every_memory(th_memory memories[MOST_MEMORIES]);
size_t live_blocks(th_memory memory); /* for the host, live bytes */

th_tensor *new_tensor(th_dtype dtype, th_memory memory, int32_t dims, const int64_t *sizes);
th_tensor *tensor_of(th_dtype dtype, th_memory memory, const double *values, int32_t dims, const int64_t *sizes);
th_tensor *counting(th_memory memory, int32_t dims, const int64_t *sizes); /* floats 0, 1, 2, ... */
void check_values(const th_tensor *tensor, const double *expected, int64_t count);
void check_all(const th_tensor *tensor, double expected);
void check_counting(const th_tensor *tensor);
void release(th_tensor *tensor);
int64_t below(int64_t bound); /* a random number, the same in every run */

#define VALUES(...) ((const double[]){__VA_ARGS__})
#define CHECK_VALUES(tensor, ...) check_values(tensor, VALUES(__VA_ARGS__), COUNT_OF(VALUES(__VA_ARGS__)))

/* Copies and fills between random views, checked against the same on the host. */
void compare_with_host(th_memory to, th_memory from, int rounds, CUstream *stream);

#endif
