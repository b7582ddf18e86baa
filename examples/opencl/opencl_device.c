#include "opencl_device.h"

/* OpenCL's error codes are negative, so thalloc puts them in its messages as they are. */
static th_status status_of(cl_int code) {
  bool is_full = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_INVALID_BUFFER_SIZE ||
                 code == CL_OUT_OF_HOST_MEMORY;
  return is_full ? TH_ERR_NO_MEMORY : code;
}

static cl_command_queue queue_of(void *device) { return ((opencl_device *)device)->queue; }

static th_status allocate(void *device, size_t bytes, void **buffer) {
  cl_int code;
  *buffer = clCreateBuffer(((opencl_device *)device)->context, CL_MEM_READ_WRITE, bytes, NULL, &code);
  return status_of(code);
}

static void release(void *device, void *buffer, size_t bytes) {
  (void)device, (void)bytes;
  clReleaseMemObject(buffer);
}

static th_status write_buffer(void *device, void *to, size_t offset, const void *host, size_t bytes) {
  return status_of(clEnqueueWriteBuffer(queue_of(device), to, CL_TRUE, offset, bytes, host, 0, NULL, NULL));
}

static th_status read_buffer(void *device, void *host, void *from, size_t offset, size_t bytes) {
  return status_of(clEnqueueReadBuffer(queue_of(device), from, CL_TRUE, offset, bytes, host, 0, NULL, NULL));
}

static th_status copy(void *device, void *to, size_t to_offset, void *from, size_t from_offset, size_t bytes) {
  return status_of(clEnqueueCopyBuffer(queue_of(device), from, to, from_offset, to_offset, bytes, 0, NULL, NULL));
}

static th_status copy_rows(void *device, const th_device_rows *to, const th_device_rows *from, size_t width,
                           size_t rows) {
  cl_command_queue queue = queue_of(device);
  size_t to_origin[] = {to->offset, 0, 0}, from_origin[] = {from->offset, 0, 0}, region[] = {width, rows, 1};
  if (from->host)
    return status_of(clEnqueueWriteBufferRect(queue, to->buffer, CL_TRUE, to_origin, from_origin, region, to->pitch, 0,
                                              from->pitch, 0, from->host, 0, NULL, NULL));
  if (to->host)
    return status_of(clEnqueueReadBufferRect(queue, from->buffer, CL_TRUE, from_origin, to_origin, region, from->pitch,
                                             0, to->pitch, 0, to->host, 0, NULL, NULL));
  /* Within one buffer, OpenCL takes only one pitch, and may see an overlap where there is none. */
  if (to->buffer == from->buffer && to->pitch != from->pitch) return TH_ERR_UNSUPPORTED;
  cl_int code = clEnqueueCopyBufferRect(queue, from->buffer, to->buffer, from_origin, to_origin, region, from->pitch, 0,
                                        to->pitch, 0, 0, NULL, NULL);
  return code == CL_MEM_COPY_OVERLAP ? TH_ERR_UNSUPPORTED : status_of(code);
}

static th_status fill(void *device, void *to, size_t offset, size_t bytes, const void *pattern, size_t width) {
  return status_of(clEnqueueFillBuffer(queue_of(device), to, pattern, width, offset, bytes, 0, NULL, NULL));
}

static th_status synchronize(void *device) { return status_of(clFinish(queue_of(device))); }

static void release_queue_and_context(opencl_device *device) {
  if (device->queue) clReleaseCommandQueue(device->queue);
  if (device->context) clReleaseContext(device->context);
}

cl_int opencl_device_open(opencl_device *device) {
  cl_platform_id platform;
  cl_uint bits = 0;
  *device = (opencl_device){0};
  cl_int code = clGetPlatformIDs(1, &platform, NULL);
  if (!code) code = clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device->id, NULL);
  if (!code) code = clGetDeviceInfo(device->id, CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof bits, &bits, NULL);
  if (!code) device->context = clCreateContext(NULL, 1, &device->id, NULL, NULL, &code);
  if (!code) device->queue = clCreateCommandQueue(device->context, device->id, 0, &code);
  th_device_ops ops = {
      .size = sizeof ops,
      .alignment = bits / 8, /* so that each block can be made a sub-buffer */
      .allocate = allocate,
      .release = release,
      .write = write_buffer,
      .read = read_buffer,
      .copy = copy,
      .copy_rows = copy_rows,
      .fill = fill,
      .synchronize = synchronize,
  };
  if (!code && th_device_register(&ops, device, &device->memory) != TH_OK) code = CL_INVALID_DEVICE;
  if (code) release_queue_and_context(device);
  return code;
}

th_status opencl_device_close(opencl_device *device) {
  th_status status = th_device_unregister(device->memory);
  if (status == TH_OK) release_queue_and_context(device);
  return status;
}
