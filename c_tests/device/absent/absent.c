/* A machine with no driver, or with one that finds no device. This program links no libcuda. */
#include "harness.h"

#include <dlfcn.h>
#include <thalloc.h>

#define CHECK_NO_DEVICE(call) CHECK_FAILS(call, TH_ERR_NO_DEVICE, getenv("REASON"))

CASE(absent_loading_thalloc_does_not_load_cuda) {
  th_free(th_alloc(100));
  CHECK(!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));
}

CASE(absent_every_call_gives_the_reason) {
  int number = -1;
  void *pointer = NULL;
  size_t bytes;
  th_device_stats stats = {.size = sizeof stats};
  th_cuda_block_info info = {.size = sizeof info};
  th_cuda_ipc_handle handle = {{0}};
  capture_stderr();
  CHECK(!th_cuda_alloc(100, 0, NULL));
  CHECK_MESSAGE("th_cuda_alloc: no device: ");
  CHECK(!th_cuda_alloc_pinned(100) && !th_cuda_alloc_managed(100));
  CHECK_NO_DEVICE(th_cuda_device_count(&number));
  CHECK_NO_DEVICE(th_cuda_current_device(&number));
  CHECK_NO_DEVICE(th_cuda_block_new(100, 0, NULL, 0, &pointer));
  CHECK_NO_DEVICE(th_cuda_block_free(&number, 0, NULL));
  CHECK_NO_DEVICE(th_cuda_release(&number));
  CHECK_NO_DEVICE(th_cuda_block_find(&number, &info));
  CHECK_NO_DEVICE(th_cuda_record_stream(&number, 0, NULL));
  CHECK_NO_DEVICE(th_cuda_copy(&number, &bytes, 4, 0, NULL));
  CHECK_NO_DEVICE(th_cuda_synchronize(0, NULL));
  CHECK_NO_DEVICE(th_cuda_stream_create(0, 0, 0, &pointer));
  CHECK_NO_DEVICE(th_cuda_stream_adopt(&number));
  CHECK_NO_DEVICE(th_cuda_stream_forget(&number));
  CHECK_NO_DEVICE(th_cuda_stream_destroy(&number));
  CHECK_NO_DEVICE(th_cuda_stats(TH_MEMORY_PINNED, &stats));
  CHECK_NO_DEVICE(th_cuda_reset_peaks(TH_MEMORY_PINNED));
  CHECK_NO_DEVICE(th_cuda_trim(TH_MEMORY_PINNED, &bytes));
  CHECK_NO_DEVICE(th_cuda_set_limit(TH_MEMORY_PINNED, 1));
  CHECK_NO_DEVICE(th_cuda_release_captured(TH_MEMORY_PINNED));
  CHECK_NO_DEVICE(th_cuda_ipc_export(&number, &handle));
  CHECK_NO_DEVICE(th_cuda_ipc_import(&handle, 0, &pointer, &bytes));
  CHECK_NO_DEVICE(th_cuda_ipc_close(&number));
  th_cuda_free(&number, 4, 0, NULL);
  CHECK(number == -1 && !pointer);
  CHECK_TEXT(captured_stderr(), "");
}
