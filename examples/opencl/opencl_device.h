/* An OpenCL device as a kind of thalloc memory. Its buffers are cl_mem objects. */
#ifndef OPENCL_DEVICE_H
#define OPENCL_DEVICE_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <thalloc.h>

typedef struct {
  cl_device_id id;
  cl_context context;
  cl_command_queue queue; /* in order: launch kernels here, and freed blocks can be reused at once */
  th_memory memory;       /* for th_tensor_new and the other constructors */
} opencl_device;

/* Opens the first platform's default device. `device` must stay where it is until it is closed. */
cl_int opencl_device_open(opencl_device *device);

/* Fails, and leaves the device open, while any of its memory is in use. */
th_status opencl_device_close(opencl_device *device);

#endif
