// Cleanups and deleters that throw.
#include "harness.h"

#include <thalloc.h>

#include <stdexcept>

template <class Call> static bool throws(Call call) {
  try {
    call();
  } catch (const std::runtime_error &) {
    return true;
  }
  return false;
}

CASE(scope_carries_on_after_a_cleanup_throws) {
  th_scope *scope;
  int runs = 0;
  auto count_and_throw = [](void *runs) {
    ++*static_cast<int *>(runs);
    throw std::runtime_error("cleanup");
  };
  CHECK_OK(th_scope_open(0, &scope));
  for (int i = 0; i < 3; i++) CHECK_OK(th_scope_defer(scope, count_and_throw, &runs));
  for (int i = 0; i < 3; i++) CHECK(throws([&] { th_scope_close(scope); }));
  CHECK_OK(th_scope_close(scope));
  CHECK_EQ(runs, 3);
}

CASE(scope_finishes_a_pool_whose_deleter_threw) {
  static float data[4];
  size_t before = th_heap_bytes();
  int64_t size = 4, large = MIB;
  th_scope *scope;
  th_pool *pool;
  th_tensor *own, *foreign;
  auto deleter = [](void *, void *) { throw std::runtime_error("deleter"); };
  CHECK_OK(th_scope_open(0, &scope));
  CHECK_OK(th_pool_new(nullptr, TH_MEMORY_HOST, nullptr, &pool));
  CHECK_OK(th_scope_add(scope, pool));
  CHECK_OK(th_pool_acquire(pool, TH_DTYPE_BYTE, 1, &large, &own));
  CHECK_OK(th_tensor_adopt(TH_DTYPE_FLOAT, data, 1, &size, nullptr, TH_MEMORY_HOST, TH_READ_WRITE,
                           deleter, nullptr, &foreign));
  CHECK_OK(th_pool_adopt(pool, foreign));
  CHECK(throws([&] { th_scope_close(scope); }));
  CHECK_OK(th_scope_close(scope));
  CHECK_STATUS(th_pool_trim(pool), TH_ERR_BAD_HANDLE);
  CHECK_AT_MOST(th_heap_bytes(), before + KIB);
}

CASE(scratch_macro_works_from_cxx) {
  th_scratch *scratch;
  CHECK_OK(th_scratch_new(TH_MEMORY_HOST, &scratch));
  CHECK_OK(th_scratch_reserve(scratch, 256));
  char *first = static_cast<char *>(th_scratch_take(scratch, 10, 16));
  CHECK(::th_scratch_take(scratch, 10, 16) == first + 16);
}
