/* The mock device of c_tests/device/tensors, whose header is for C alone. */
#ifndef CUSTOM_DEVICE_H
#define CUSTOM_DEVICE_H

#include <thalloc.h>

#ifdef __cplusplus
extern "C" {
#endif

th_device_ops custom_ops(void);
/* Registers the device. Its `allocate` calls `on_allocate` first. */
th_memory custom_start(bool minimal, void (*on_allocate)(void));
void custom_fail_at(long n); /* the n-th callback from now; 0 for none */
bool custom_has_failed(void);
long custom_buffers(void);
void *new_mock_buffer(size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
