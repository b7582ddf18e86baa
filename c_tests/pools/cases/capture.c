/* Capturing scopes, around legacy code. */
#include "pools.h"
#include "trap.h"

#include <TH.h>

static void make_and_fail(void) {
  THFloatStorage *storage = THFloatStorage_newWithSize(1000);
  THFloatTensor *tensor = THFloatTensor_newWithStorage2d(storage, 0, 10, 100, 100, 1);
  open_scope(0);
  THFloatTensor_newContiguous(tensor);
  THFloatTensor_newSizeOf(tensor);
  open_scope(TH_SCOPE_CAPTURE);
  THFloatTensor_newContiguous(THFloatTensor_newTranspose(tensor, 0, 1));
  THFloatTensor_newSelect(tensor, 0, 10);
}

CASE(capture_stops_the_leak_of_code_that_leaves_by_longjmp) {
  install_trap(fail_on_stray_error);
  size_t before = th_heap_bytes();
  th_scope *scope = open_scope(TH_SCOPE_CAPTURE);
  CHECK_REJECTED(make_and_fail());
  CHECK_EQ(scope_stats(scope).captured, 4);
  CHECK_OK(th_scope_close(scope));
  CHECK(!th_scope_current());
  CHECK_EQ(th_heap_bytes(), before);
}

CASE(capture_records_only_what_constructors_return) {
  THFloatTensor *older = THFloatTensor_new();
  th_scope *scope = open_scope(TH_SCOPE_CAPTURE);
  THFloatTensor_resize1d(older, 100);
  th_tensor *native = new_tensor(10);
  CHECK_EQ(scope_stats(scope).captured, 0);
  THFloatTensor_freeCopyTo(THFloatTensor_newClone(older), older);
  CHECK_EQ(scope_stats(scope).captured, 0);
  CHECK_OK(th_scope_close(scope));
  CHECK(older->refcount == 1 && older->storage->refcount == 1 && th_tensor_count(native) == 10);
  THFloatTensor_free(older);
}

CASE(capture_spares_what_is_retained_or_moved_out) {
  size_t before = th_heap_bytes();
  th_scope *outer = open_scope(0), *scope = open_scope(TH_SCOPE_CAPTURE);
  THIntTensor *retained = THIntTensor_newWithSize1d(5), *removed = THIntTensor_new();
  THIntTensor *promoted = THIntTensor_new(), *promoted_and_freed = THIntTensor_new();
  THIntTensor_retain(retained);
  CHECK_OK(th_scope_remove_pointer(scope, removed));
  CHECK_OK(th_scope_promote_pointer(scope, promoted));
  CHECK_OK(th_scope_promote_pointer(scope, promoted_and_freed));
  CHECK_OK(th_scope_close(scope));
  THIntTensor_free(promoted_and_freed);
  THIntTensor *later = THIntTensor_new();
  CHECK_EQ(scope_stats(outer).captured, 1);
  CHECK_OK(th_scope_close(outer));
  CHECK(retained->refcount == 1 && removed->refcount == 1 && later->refcount == 1);
  THIntTensor_free(retained), THIntTensor_free(removed), THIntTensor_free(later);
  CHECK_EQ(th_heap_bytes(), before);
}

static void *free_and_replace(void *tensor) {
  THFloatTensor **place = tensor;
  THFloatTensor_free(*place);
  *place = THFloatTensor_newWithSize1d(10);
  return NULL;
}

CASE(capture_heeds_frees_on_any_thread_and_constructors_on_its_own) {
  th_scope *scope = open_scope(TH_SCOPE_CAPTURE);
  THFloatTensor *tensor = THFloatTensor_newWithSize1d(10);
  run_threads(1, free_and_replace, &tensor);
  CHECK_EQ(scope_stats(scope).captured, 0);
  CHECK_OK(th_scope_close(scope));
  CHECK_EQ(tensor->refcount, 1);
  THFloatTensor_free(tensor);
}

/* The model is a list of the references that the program holds, each with its scope's depth. */
static void *capture_randomly(void *unused) {
  enum { DEPTH = 5, MOST = 64 };
  static _Atomic uint64_t runs;
  uint64_t seed = runs++;
  th_scope *scopes[DEPTH] = {open_scope(TH_SCOPE_CAPTURE)};
  struct { THFloatTensor *tensor; int depth; } held[MOST];
  int depth = 0, count = 0;
  for (int step = 0; step < shrunk(20000); step++) {
    int choice = random_below(&seed, 20), pick = count ? random_below(&seed, count) : 0;
    if (choice == 0 && depth + 1 < DEPTH) {
      scopes[++depth] = open_scope(TH_SCOPE_CAPTURE);
    } else if (choice == 1 && depth > 0) {
      CHECK_OK(th_scope_close(scopes[depth--]));
      while (count && held[count - 1].depth > depth) count--;
    } else if (count == MOST || (choice < 9 && count)) {
      int newest = count - 1;
      while (held[newest].tensor != held[pick].tensor) newest--;
      THFloatTensor_free(held[newest].tensor);
      memmove(held + newest, held + newest + 1, (--count - newest) * sizeof *held);
    } else {
      held[count].tensor = !count || choice < 14 ? THFloatTensor_newWithSize1d(10)
                           : choice < 17         ? THFloatTensor_newWithTensor(held[pick].tensor)
                                                 : THFloatTensor_newContiguous(held[pick].tensor);
      held[count++].depth = depth;
    }
    size_t expected = 0;
    for (int i = 0; i < count; i++) expected += held[i].depth == depth;
    CHECK_EQ(scope_stats(scopes[depth]).captured, expected);
  }
  return unused; /* the thread's exit closes the scopes */
}

CASE(capture_follows_its_model_on_several_threads) {
  size_t before = th_heap_bytes();
  run_threads(4, capture_randomly, NULL);
  CHECK_EQ(th_heap_bytes(), before);
}
