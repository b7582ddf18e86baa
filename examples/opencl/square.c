/* Moves a matrix to an OpenCL device, squares one row there with a kernel, and prints the result.
 *
 *   cc square.c opencl_device.c -lthalloc -lOpenCL */
#include "opencl_device.h"

#include <stdio.h>
#include <stdlib.h>

static const char *source =
    "kernel void square(global float *buffer, ulong first) {"
    "  buffer[first + get_global_id(0)] *= buffer[first + get_global_id(0)];"
    "}";

static void must(th_status status) {
  if (status != TH_OK) fprintf(stderr, "%s\n", th_last_error()), exit(1);
}

static void must_cl(cl_int code) {
  if (code != CL_SUCCESS) fprintf(stderr, "OpenCL error %d\n", code), exit(1);
}

/* A kernel takes a contiguous tensor as a buffer and an offset. */
static void square(opencl_device *device, th_tensor *tensor) {
  void *buffer;
  size_t offset, count = (size_t)th_tensor_count(tensor);
  must(th_device_locate(device->memory, th_tensor_data(tensor), &buffer, &offset));

  cl_int code;
  cl_ulong first = offset / sizeof(float);
  cl_program program = clCreateProgramWithSource(device->context, 1, &source, NULL, &code);
  must_cl(code);
  must_cl(clBuildProgram(program, 1, &device->id, NULL, NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "square", &code);
  must_cl(code);
  must_cl(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  must_cl(clSetKernelArg(kernel, 1, sizeof first, &first));
  must_cl(clEnqueueNDRangeKernel(device->queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL));
  clReleaseKernel(kernel);
  clReleaseProgram(program);
}

int main(void) {
  opencl_device device;
  must_cl(opencl_device_open(&device));

  float values[2][3] = {{0, 1, 2}, {3, 4, 5}};
  th_tensor *host, *matrix, *row;
  must(th_tensor_borrow(TH_DTYPE_FLOAT, values, 2, (int64_t[]){2, 3}, NULL, TH_MEMORY_HOST, TH_READ_WRITE, &host));
  must(th_tensor_convert(host, TH_DTYPE_FLOAT, device.memory, &matrix));
  must(th_tensor_select(matrix, 0, 1, &row));
  square(&device, row);
  must(th_tensor_copy(host, matrix));
  for (int at = 0; at < 2; at++) printf("%g %g %g\n", values[at][0], values[at][1], values[at][2]);

  must(th_tensor_release(row));
  must(th_tensor_release(matrix));
  must(th_tensor_release(host));
  must(opencl_device_close(&device));
  return 0;
}
