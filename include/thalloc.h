/* thalloc: tensor memory for C and C++.
 * Generated from src/native by scripts/headers; do not edit. */

#ifndef THALLOC_H
#define THALLOC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define THALLOC_VERSION "0.1.0"
#define THALLOC_VERSION_MAJOR 0
#define THALLOC_VERSION_MINOR 1
#define THALLOC_VERSION_PATCH 0

#define TH_MEMORY_ON(kind, device) ((th_memory)(kind) | (th_memory)(device) << 8)
#define TH_MEMORY_KIND(memory) ((th_memory)(memory) & 0xff)
#define TH_MEMORY_DEVICE(memory) ((int)((th_memory)(memory) >> 8))

/**
 * The outcome of a call: `TH_OK`, or a `TH_ERR_` value with a message in `th_last_error`.
 * A call that fails changes nothing, its output arguments included. Later versions may add values.
 */
typedef int32_t th_status;

/**
 * An element type: one of the `TH_DTYPE_` values.
 */
typedef int32_t th_dtype;

/**
 * Where memory lives: a `TH_MEMORY_` kind in the low byte, and a device number above it.
 * `TH_MEMORY_ON(kind, device)` makes one; `TH_MEMORY_KIND` and `TH_MEMORY_DEVICE` take it apart.
 */
typedef uint32_t th_memory;

/**
 * The call succeeded.
 */
#define TH_OK 0

/**
 * An argument is NULL, negative or otherwise meaningless.
 */
#define TH_ERR_INVALID 1

/**
 * A dimension, index or extent lies outside its object.
 */
#define TH_ERR_OUT_OF_RANGE 2

/**
 * A size, stride or offset overflows.
 */
#define TH_ERR_OVERFLOW 3

/**
 * The system, a device or a limit refused the memory.
 */
#define TH_ERR_NO_MEMORY 4

/**
 * A handle is NULL, was released, or is of another type or owner.
 */
#define TH_ERR_BAD_HANDLE 5

/**
 * Shapes, element counts or types do not agree.
 */
#define TH_ERR_MISMATCH 6

/**
 * The storage cannot change its size.
 */
#define TH_ERR_NOT_RESIZABLE 7

/**
 * The storage cannot be written.
 */
#define TH_ERR_READ_ONLY 8

/**
 * The call does not apply to this kind of object or memory.
 */
#define TH_ERR_UNSUPPORTED 9

/**
 * A system call failed. The message names errno.
 */
#define TH_ERR_SYSTEM 10

/**
 * A file system has no room.
 */
#define TH_ERR_NO_SPACE 11

/**
 * There is no such device, or no driver for it.
 */
#define TH_ERR_NO_DEVICE 12

/**
 * A device or its driver reported an error.
 */
#define TH_ERR_DEVICE 13

/**
 * The object is in use.
 */
#define TH_ERR_BUSY 14

/**
 * The other end of a connection has gone.
 */
#define TH_ERR_CLOSED 15

/**
 * `uint8_t`.
 */
#define TH_DTYPE_BYTE 0

/**
 * `int8_t`.
 */
#define TH_DTYPE_CHAR 1

/**
 * `int16_t`.
 */
#define TH_DTYPE_SHORT 2

/**
 * `int32_t`.
 */
#define TH_DTYPE_INT 3

/**
 * `int64_t`.
 */
#define TH_DTYPE_LONG 4

/**
 * `float`.
 */
#define TH_DTYPE_FLOAT 5

/**
 * `double`.
 */
#define TH_DTYPE_DOUBLE 6

/**
 * IEEE binary16, as a `uint16_t`.
 */
#define TH_DTYPE_HALF 7

/**
 * Ordinary memory.
 */
#define TH_MEMORY_HOST 0

/**
 * Page-locked host memory, for fast copies to and from CUDA devices.
 */
#define TH_MEMORY_PINNED 1

/**
 * CUDA managed memory, which the host and the devices can both address.
 */
#define TH_MEMORY_MANAGED 2

/**
 * Memory of a CUDA device: device 0, unless given to `TH_MEMORY_ON`.
 */
#define TH_MEMORY_CUDA 3

/**
 * Memory of a device that the program registered.
 */
#define TH_MEMORY_CUSTOM 4

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The message of this thread's last failure, which names the call and the numbers. Never NULL.
 * The library owns it, and it is valid until this thread next calls something that can fail.
 */
const char *th_last_error(void);

/**
 * The library's version, such as "1.2.3", as a static string. Thread-safe; cannot fail.
 */
const char *th_version(void);

/**
 * The name of a status, such as "TH_ERR_OVERFLOW", as a static string; "unknown" if it has none.
 * Thread-safe.
 */
const char *th_status_name(th_status status);

/**
 * The bytes in one element of `dtype`, or 0 if it is not an element type. Thread-safe.
 */
size_t th_dtype_size(th_dtype dtype);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* THALLOC_H */
