#include "tensors/fixtures.h"

#include "custom_device.h"

static mock *device;
static bool has_failed;

th_device_ops custom_ops(void) { return mock_ops(COMPLETE); }

th_memory custom_start(bool minimal, void (*on_allocate)(void)) {
  mock_kind kind = minimal ? MINIMAL : COMPLETE;
  th_device_ops ops = mock_ops(kind);
  ops.flags = minimal ? TH_DEVICE_WHOLE_BUFFERS : 0;
  device = register_mock(kind, ops);
  device->on_allocate = on_allocate;
  return device->memory;
}

void custom_fail_at(long n) {
  if (!device) return;
  has_failed = !n && device->fail_at && device->calls >= device->fail_at;
  device->fail_at = n ? device->calls + n : 0;
}

bool custom_has_failed(void) { return has_failed; }
long custom_buffers(void) { return device ? device->buffers : 0; }
