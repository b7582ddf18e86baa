#include "fixtures.h"

typedef struct {
  size_t bytes;
  char data[];
} buffer;

void *new_mock_buffer(size_t bytes) {
  buffer *made = malloc(sizeof *made + bytes);
  CHECK(made != NULL);
  made->bytes = bytes;
  memset(made->data, 0xA5, bytes);
  return made;
}

char *mock_bytes(void *handle) { return ((buffer *)handle)->data; }

static char *range(void *handle, size_t offset, size_t bytes) {
  CHECK(bytes > 0);
  CHECK_AT_MOST(offset + bytes, ((buffer *)handle)->bytes);
  return mock_bytes(handle) + offset;
}

static void copy_apart(char *to, const char *from, size_t bytes) {
  CHECK(to + bytes <= from || from + bytes <= to);
  memcpy(to, from, bytes);
}

static th_status begin(mock *device, bool is_optional) {
  if (is_optional && device->kind == DECLINING) return TH_ERR_UNSUPPORTED;
  return ++device->calls == device->fail_at ? -77 : TH_OK;
}

static th_status allocate(void *context, size_t bytes, void **handle) {
  mock *device = context;
  if (device->on_allocate) device->on_allocate();
  th_status status = begin(device, false);
  if (status) return status;
  if (bytes > (device->capacity ? device->capacity : (size_t)GIB) - device->used) return TH_ERR_NO_MEMORY;
  device->used += bytes;
  device->buffers++;
  device->allocations++;
  *handle = new_mock_buffer(bytes);
  return TH_OK;
}

static void release_buffer(void *context, void *handle, size_t bytes) {
  mock *device = context;
  CHECK_EQ(bytes, ((buffer *)handle)->bytes);
  device->used -= bytes;
  device->buffers--;
  free(handle);
}

static th_status write_buffer(void *context, void *to, size_t offset, const void *host, size_t bytes) {
  th_status status = begin(context, false);
  ((mock *)context)->host_transfers++;
  if (!status) copy_apart(range(to, offset, bytes), host, bytes);
  return status;
}

static th_status read_buffer(void *context, void *host, void *from, size_t offset, size_t bytes) {
  th_status status = begin(context, false);
  ((mock *)context)->host_transfers++;
  if (!status) copy_apart(host, range(from, offset, bytes), bytes);
  return status;
}

static th_status copy(void *context, void *to, size_t to_offset, void *from, size_t from_offset, size_t bytes) {
  th_status status = begin(context, true);
  if (!status) copy_apart(range(to, to_offset, bytes), range(from, from_offset, bytes), bytes);
  return status;
}

static char *row_of(const th_device_rows *side, size_t row, size_t width) {
  CHECK_AT_LEAST(side->pitch, width);
  if (side->host) return (char *)side->host + row * side->pitch;
  return range(side->buffer, side->offset + row * side->pitch, width);
}

static th_status copy_rows(void *context, const th_device_rows *to, const th_device_rows *from, size_t width,
                           size_t rows) {
  th_status status = begin(context, true);
  CHECK(!to->host || !from->host);
  ((mock *)context)->host_transfers += to->host || from->host;
  for (size_t row = 0; !status && row < rows; row++) copy_apart(row_of(to, row, width), row_of(from, row, width), width);
  return status;
}

static th_status fill(void *context, void *to, size_t offset, size_t bytes, const void *pattern, size_t width) {
  th_status status = begin(context, true);
  CHECK(offset % width == 0 && bytes % width == 0);
  char *first = range(to, offset, bytes);
  for (size_t at = 0; !status && at < bytes; at += width) memcpy(first + at, pattern, width);
  return status;
}

static th_status synchronize(void *context) { return begin(context, false); }

th_device_ops mock_ops(mock_kind kind) {
  th_device_ops ops = {
      .size = sizeof ops, .allocate = allocate, .release = release_buffer, .write = write_buffer, .read = read_buffer};
  if (kind != MINIMAL) ops.copy = copy, ops.copy_rows = copy_rows, ops.fill = fill, ops.synchronize = synchronize;
  return ops;
}

mock *register_mock(mock_kind kind, th_device_ops ops) {
  mock *device = calloc(1, sizeof *device);
  device->kind = kind;
  CHECK_OK(th_device_register(&ops, device, &device->memory));
  return device;
}

mock *new_mock(mock_kind kind) { return register_mock(kind, mock_ops(kind)); }
