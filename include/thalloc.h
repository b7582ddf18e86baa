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
 * For `th_cuda_block_new`: memory that CUDA IPC and peer access cover.
 */
#define TH_CUDA_SHAREABLE 1

/**
 * For `th_cuda_block_new`: like `TH_CUDA_SHAREABLE`, unless `THALLOC_CUDA_VMM` is 1.
 */
#define TH_CUDA_SHAREABLE_BY_DEFAULT 2

/**
 * The outcome of a call: `TH_OK`, or a `TH_ERR_` value with a message in `th_last_error`.
 * A call that fails changes nothing, its output arguments included. Later versions may add values.
 */
typedef int32_t th_status;

/**
 * Where memory lives: a `TH_MEMORY_` kind in the low byte, and a device number above it.
 * `TH_MEMORY_ON(kind, device)` makes one; `TH_MEMORY_KIND` and `TH_MEMORY_DEVICE` take it apart.
 */
typedef uint32_t th_memory;

/**
 * Where a block lies. Set `size` to `sizeof(th_cuda_block_info)`; later versions add fields.
 */
typedef struct th_cuda_block_info {
  size_t size;
  void *block;
  /**
   * As asked for.
   */
  size_t bytes;
  /**
   * The driver's allocation, or address range, that holds the block.
   */
  void *segment;
  size_t segment_bytes;
  th_memory memory;
  /**
   * Whether the segment is a growing address range, which IPC and peer access do not cover.
   */
  bool mapped;
} th_cuda_block_info;

/**
 * Plain bytes that name a device block to another process on this machine.
 */
typedef struct th_cuda_ipc_handle {
  uint64_t opaque[16];
} th_cuda_ipc_handle;

/**
 * The state of one cache of device memory, in bytes. Set `size` to `sizeof(th_device_stats)`;
 * later versions add fields.
 */
typedef struct th_device_stats {
  size_t size;
  /**
   * In live blocks, as asked for.
   */
  size_t requested;
  size_t peak_requested;
  /**
   * In live blocks, after rounding.
   */
  size_t allocated;
  size_t peak_allocated;
  /**
   * Held from the driver: live and cached.
   */
  size_t reserved;
  size_t peak_reserved;
  /**
   * Freed, but waiting for another stream.
   */
  size_t pending;
  /**
   * Freed, but kept for captured graphs.
   */
  size_t captured;
  size_t largest_free;
  /**
   * 0 if there is none.
   */
  size_t limit;
  size_t live_blocks;
  size_t segments;
  uint64_t allocations;
  /**
   * Allocations that the cache could not serve at once.
   */
  uint64_t misses;
  /**
   * Attempts that found no memory.
   */
  uint64_t failures;
  /**
   * Mapped again at another address.
   */
  uint64_t moved_bytes;
} th_device_stats;

/**
 * An element type: one of the `TH_DTYPE_` values.
 */
typedef int32_t th_dtype;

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
 * The number of CUDA devices. CUDA starts at the first `th_cuda_` call, never at load. With no
 * driver or no device, each fails with `TH_ERR_NO_DEVICE` and the reason. All are thread-safe, and
 * leave the caller's context as it was.
 *
 * # Safety
 * `count` must be NULL or writable.
 */
th_status th_cuda_device_count(int *count);

/**
 * The device of this thread's current context. With no context it is 0, as in the CUDA runtime.
 *
 * # Safety
 * `device` must be NULL or writable.
 */
th_status th_cuda_current_device(int *device);

/**
 * A 256-aligned block on `device`, for work queued on `stream` (a `cudaStream_t`; NULL is the
 * legacy stream) from now on. Give it to `th_cuda_free`. When memory runs out, the cache is
 * released and this thread's GC hook runs. Returns NULL for 0 bytes, and on failure: see
 * `th_last_error`.
 */
void *th_cuda_alloc(size_t bytes, int device, void *stream);

/**
 * Frees a block of `device`, or NULL. It does not wait: the block is reused only after the work
 * queued so far on `stream`, on the stream that it was made for and on those recorded for it.
 * `bytes` is not used. A pointer that is no live block is left alone, and named in
 * `th_last_error`; `th_cuda_block_free` also returns a status.
 */
void th_cuda_free(void *block, size_t bytes, int device, void *stream);

/**
 * `th_cuda_alloc` with a status. `flags` is 0 or a `TH_CUDA_SHAREABLE` value.
 *
 * # Safety
 * `block` must be NULL or writable.
 */
th_status th_cuda_block_new(size_t bytes, int device, void *stream, uint32_t flags, void **block);

/**
 * `th_cuda_free` with a status: `TH_ERR_BAD_HANDLE` for a foreign, freed or interior pointer, or
 * one of another device. A failing driver does not make it fail.
 */
th_status th_cuda_block_free(void *block, int device, void *stream);

/**
 * Page-locked host memory, from a cache of its own. Give it to `th_cuda_release`. Returns NULL
 * for 0 bytes, and on failure: see `th_last_error`.
 */
void *th_cuda_alloc_pinned(size_t bytes);

/**
 * Managed memory, from a cache of its own. Give it to `th_cuda_release`. Returns NULL for 0 bytes,
 * and on failure: see `th_last_error`.
 */
void *th_cuda_alloc_managed(size_t bytes);

/**
 * Frees a pinned, managed or device block, or NULL. It is reused only after thalloc's copies of
 * it, and the work on the streams recorded for it. For a device block prefer `th_cuda_free`: this
 * names no stream, so it cannot see a graph capture. Fails as `th_cuda_block_free` does.
 */
th_status th_cuda_release(void *block);

/**
 * Describes the live device, pinned or managed block that holds `pointer`. `TH_ERR_BAD_HANDLE` if
 * there is none.
 *
 * # Safety
 * `info` must be NULL, or have its `size` set and be writable.
 */
th_status th_cuda_block_find(const void *pointer, struct th_cuda_block_info *info);

/**
 * Names a `TH_CUDA_SHAREABLE` block, from `pointer` to its end, for `th_cuda_ipc_import`. Keep the
 * block until every importer has closed it. An importer can reach the block's whole segment.
 *
 * # Safety
 * `handle` must be NULL or writable.
 */
th_status th_cuda_ipc_export(const void *pointer, struct th_cuda_ipc_handle *handle);

/**
 * Opens another process's block on `device`. Give `*pointer` to `th_cuda_ipc_close`.
 *
 * # Safety
 * Each pointer must be NULL or valid.
 */
th_status th_cuda_ipc_import(const struct th_cuda_ipc_handle *handle,
                             int device,
                             void **pointer,
                             size_t *bytes);

/**
 * Closes an import, after waiting for its device. `TH_ERR_BAD_HANDLE` if it is not open.
 */
th_status th_cuda_ipc_close(void *pointer);

/**
 * Reads the cache of `memory`: `TH_MEMORY_ON(TH_MEMORY_CUDA, device)`, `TH_MEMORY_PINNED` or
 * `TH_MEMORY_MANAGED`. `stats->size` becomes the bytes filled. It works after a sticky error too.
 *
 * # Safety
 * `stats` must be NULL, or have its `size` set and be writable.
 */
th_status th_cuda_stats(th_memory memory, struct th_device_stats *stats);

/**
 * Sets the peaks of a cache's statistics to the present values.
 */
th_status th_cuda_reset_peaks(th_memory memory);

/**
 * Gives a cache's free memory back to the driver, after waiting for the work that uses it.
 * `released`, which may be NULL, gets the bytes.
 *
 * # Safety
 * `released` must be NULL or writable.
 */
th_status th_cuda_trim(th_memory memory, size_t *released);

/**
 * Bounds the bytes that a cache reserves, and trims it if it is over. Live blocks stay. 0 restores
 * the default, which for a device is `THALLOC_CUDA_LIMIT`.
 */
th_status th_cuda_set_limit(th_memory memory, size_t bytes);

/**
 * Returns to a cache the memory that it kept for captured graphs, after waiting for the devices.
 * No capture may be under way, and no graph that refers to a freed block may run again.
 */
th_status th_cuda_release_captured(th_memory memory);

/**
 * The `pthread_mutex_t` that thalloc holds while it gives memory back to the driver, which may then
 * wait for the whole device. Hold it while launching kernels that wait for each other, as NCCL's
 * do, and call no `th_cuda_` function meanwhile. It lives for ever; this cannot fail.
 */
void *th_cuda_free_mutex(void);

/**
 * Keeps the device, pinned or managed block that holds `pointer` from reuse until `stream`, of
 * `device`, has done all that it is given before the block is freed. The stream must live until
 * then, or end through `th_cuda_stream_destroy` or `th_cuda_stream_forget`.
 */
th_status th_cuda_record_stream(const void *pointer, int device, void *stream);

/**
 * A new stream on `device`, with the flags and priority of `cudaStreamCreateWithPriority`. Give it
 * to `th_cuda_stream_destroy`.
 *
 * # Safety
 * `stream` must be NULL or writable.
 */
th_status th_cuda_stream_create(int device, uint32_t flags, int priority, void **stream);

/**
 * Promises that `stream` is never captured in a graph, and that it ends through
 * `th_cuda_stream_destroy` or `th_cuda_stream_forget`. Cached allocations and frees on it then
 * make no driver call, as on the legacy stream. Up to 256 streams can be adopted at once.
 */
th_status th_cuda_stream_adopt(void *stream);

/**
 * Makes thalloc drop every reference to `stream`, which the caller may then destroy. Memory that
 * its queued work uses stays safe.
 */
th_status th_cuda_stream_forget(void *stream);

/**
 * Forgets a stream and destroys it. Its queued work still runs.
 */
th_status th_cuda_stream_destroy(void *stream);

/**
 * Waits for the work queued on `stream`, of `device`.
 */
th_status th_cuda_synchronize(int device, void *stream);

/**
 * Queues a copy between any two kinds of host or CUDA memory on `stream`, of `device`. thalloc's
 * blocks may be freed at once: they are not reused until it ends. A freed block, or a copy past
 * the end of one, is an error.
 *
 * # Safety
 * Memory that is not thalloc's must hold `bytes` until the copy ends. The two must not overlap.
 */
th_status th_cuda_copy(void *to, const void *from, size_t bytes, int device, void *stream);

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
