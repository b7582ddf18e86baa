/* Each chain is made and ended on a stack with less than a byte for each link. */
#include "harness.h"

#include <TH/TH.h>
#include <THC/THC.h>
#include <pthread.h>
#include <thalloc.h>

#include "../../install/cases/dlpack.h"

enum { LINKS = 300000, STACK_BYTES = 256 << 10 };

static int endings;

static void *run_body(void *body) { return ((void (*)(void))body)(), NULL; }

static void on_a_small_stack(void (*body)(void)) {
  pthread_attr_t attributes;
  pthread_t thread;
  CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, STACK_BYTES));
  CHECK(!pthread_create(&thread, &attributes, run_body, (void *)body) && !pthread_join(thread, NULL));
  CHECK_EQ(endings, 1);
}

/* The far end of the chain must be released exactly once. */
#define CHAIN(name) \
  static void name(void); \
  CASE(limits_chain_of_##name) { on_a_small_stack(name); } \
  static void name(void)

static void note_ending(void *context, void *data) { (void)context, (void)data, endings++; }
static void note_cleanup(void *data) { note_ending(NULL, data); }

static float element = 7;

static th_tensor *far_end(void) {
  th_tensor *made;
  CHECK_OK(th_tensor_adopt(TH_DTYPE_FLOAT, &element, 1, (int64_t[]){1}, NULL, TH_MEMORY_HOST, TH_READ_WRITE, note_ending,
                           NULL, &made));
  return made;
}

/* Replaces a tensor with what `derive` makes of it, again and again. */
static void derive_and_release(th_tensor *(*derive)(th_tensor *from, int link)) {
  th_tensor *tensor = far_end();
  for (int link = 0; link < LINKS; link++) {
    th_tensor *next = derive(tensor, link);
    CHECK_OK(th_tensor_release(tensor));
    tensor = next;
  }
  CHECK(th_tensor_data(tensor) == &element);
  CHECK_EQ(endings, 0);
  CHECK_OK(th_tensor_release(tensor));
}

static th_tensor *narrowed(th_tensor *tensor, int link) {
  (void)link;
  CHECK_OK(th_tensor_narrow(tensor, 0, 0, 1, &tensor));
  return tensor;
}

static th_tensor *through_th(th_tensor *tensor, int link) {
  void *legacy;
  (void)link;
  CHECK_OK(th_tensor_to_legacy(tensor, TH_DTYPE_FLOAT, &legacy));
  CHECK_OK(th_tensor_from_legacy(TH_DTYPE_FLOAT, legacy, &tensor));
  THFloatTensor_free(legacy);
  return tensor;
}

static th_tensor *through_dlpack(th_tensor *tensor, int link) {
  Versioned *versioned;
  DLManagedTensor *unversioned;
  if (link < LINKS / 2) {
    CHECK_OK(th_tensor_to_dlpack(tensor, &versioned));
    CHECK_OK(th_tensor_from_dlpack(versioned, &tensor));
  } else {
    CHECK_OK(th_tensor_to_dlpack_unversioned(tensor, &unversioned));
    CHECK_OK(th_tensor_from_dlpack_unversioned(unversioned, &tensor));
  }
  return tensor;
}

static th_tensor *through_a_pool(th_tensor *tensor, int link) {
  static th_pool *pool;
  if (!link) CHECK_OK(th_pool_new("limits", TH_MEMORY_HOST, NULL, &pool));
  CHECK_OK(th_pool_adopt(pool, tensor));
  CHECK_OK(th_pool_detach(pool, tensor));
  return narrowed(tensor, link);
}

CHAIN(tensor_views) { derive_and_release(narrowed); }
CHAIN(conversions_to_th) { derive_and_release(through_th); }
CHAIN(dlpack_round_trips) { derive_and_release(through_dlpack); }
CHAIN(pool_adoptions) { derive_and_release(through_a_pool); }

CHAIN(storage_views) {
  static THAllocator noting = {NULL, NULL, note_ending};
  THFloatStorage *storage = THFloatStorage_newWithDataAndAllocator(&element, 1, &noting, NULL);
  for (int link = 0; link < LINKS; link++) {
    THFloatStorage *view = THFloatStorage_newWithData(&element, 1);
    view->flag = TH_STORAGE_REFCOUNTED | TH_STORAGE_VIEW;
    view->view = storage;
    storage = view;
  }
  THFloatStorage_free(storage);
}

static cudaError_t note_device_ending(void *context, void *data) { return note_ending(context, data), 0; }

CHAIN(thc_storage_views) {
  static THCDeviceAllocator noting = {.free = note_device_ending};
  THCState *state = THCState_alloc();
  THCudaInit(state);
  THCudaStorage *storage = THCudaStorage_newWithDataAndAllocator(state, NULL, 0, &noting, NULL);
  CHECK_EQ(THCudaMalloc(state, (void **)&storage->data, 4), 0);
  for (int link = 0; link < LINKS; link++) {
    THCudaStorage *view = THCudaStorage_new(state);
    view->flag = TH_STORAGE_REFCOUNTED | TH_STORAGE_VIEW;
    view->view = storage;
    storage = view;
  }
  THCudaStorage_free(state, storage);
}

CHAIN(scopes_with_parents) {
  th_scope *outermost, *scope;
  CHECK_OK(th_scope_new(NULL, &outermost));
  scope = outermost;
  for (int link = 0; link < LINKS; link++) CHECK_OK(th_scope_new(scope, &scope));
  CHECK_OK(th_scope_add(scope, far_end()));
  CHECK_OK(th_scope_close(outermost));
}

CHAIN(scopes_left_open_at_thread_exit) {
  th_scope *scope;
  for (int link = 0; link < LINKS; link++) CHECK_OK(th_scope_open(link % 2 ? TH_SCOPE_CAPTURE : 0, &scope));
  CHECK_OK(th_scope_defer(scope, note_cleanup, NULL));
}
