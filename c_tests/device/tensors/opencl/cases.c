/* The example OpenCL device, on a real OpenCL runtime. */
#include "../fixtures.h"

#include "opencl_device.h"

static opencl_device device;

void before_each_case(void) { CHECK_EQ(opencl_device_open(&device), CL_SUCCESS); }

CASE(opencl_copies_and_fills_agree_with_the_host) {
  compare_with_host(device.memory, device.memory, 150, NULL);
  compare_with_host(device.memory, TH_MEMORY_HOST, 100, NULL);
  compare_with_host(TH_MEMORY_HOST, device.memory, 100, NULL);
  CHECK_OK(opencl_device_close(&device));
}

CASE(opencl_refusal_of_a_buffer_is_out_of_memory) {
  th_tensor *tensor = counting(device.memory, DIMS(100));
  CHECK_FAILS(th_tensor_resize(tensor, DIMS(1L << 48)), TH_ERR_NO_MEMORY, "out of memory in custom device 0");
  CHECK_STATUS(opencl_device_close(&device), TH_ERR_BUSY);
  check_counting(tensor);
}

CASE(opencl_buffer_of_the_program_can_be_wrapped) {
  float values[] = {1, 2, 3, 4};
  cl_mem buffer = clCreateBuffer(device.context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
  th_storage *storage;
  th_tensor *tensor;
  CHECK_OK(th_device_wrap(TH_DTYPE_FLOAT, buffer, 4, device.memory, TH_READ_ONLY, NULL, NULL, &storage));
  CHECK_OK(th_tensor_from_storage(storage, 0, DIMS(2, 2), (int64_t[]){1, 2}, &tensor));
  CHECK_VALUES(tensor, 1, 3, 2, 4);
}
