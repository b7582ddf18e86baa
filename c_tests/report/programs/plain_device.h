/* A custom device whose buffers are malloc blocks. */
#include <stdlib.h>
#include <string.h>
#include <thalloc.h>

static th_status device_allocate(void *context, size_t bytes, void **buffer) {
  (void)context;
  return bytes <= 64 << 20 && (*buffer = malloc(bytes)) ? TH_OK : TH_ERR_NO_MEMORY;
}

static void device_release(void *context, void *buffer, size_t bytes) {
  (void)context, (void)bytes;
  free(buffer);
}

static th_status device_write(void *context, void *to, size_t offset, const void *host, size_t bytes) {
  (void)context;
  memcpy((char *)to + offset, host, bytes);
  return TH_OK;
}

static th_status device_read(void *context, void *host, void *from, size_t offset, size_t bytes) {
  return device_write(context, host, 0, (char *)from + offset, bytes);
}

static th_status device_copy(void *context, void *to, size_t to_offset, void *from, size_t from_offset,
                             size_t bytes) {
  return device_write(context, to, to_offset, (char *)from + from_offset, bytes);
}

/* It refuses buffers of over 64 MiB. */
static th_memory plain_device(void) {
  th_device_ops ops = {.size = sizeof ops, .alignment = 256, .allocate = device_allocate,
                       .release = device_release, .write = device_write, .read = device_read,
                       .copy = device_copy};
  th_memory memory;
  if (th_device_register(&ops, NULL, &memory) != TH_OK) abort();
  return memory;
}
