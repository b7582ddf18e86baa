#include "fixtures.h"

constexpr unsigned PLACES = HOST | ON_CUDA | CUSTOM;

static th_tensor *indices() {
  th_tensor *host, **made = out<th_tensor>();
  CHECK_OK(th_tensor_borrow(TH_DTYPE_LONG, list(3, 0, 3, 1), 2, list(1, 4), nullptr, TH_MEMORY_HOST, TH_READ_ONLY, &host));
  CHECK_OK(th_tensor_convert(host, TH_DTYPE_LONG, memory, made));
  CHECK_OK(th_tensor_release(host));
  return *made;
}

static th_sparse *with_repeats() {
  th_sparse **made = out<th_sparse>();
  CHECK_OK(th_sparse_from_parts(indices(), matrix(), 0, nullptr, made));
  return *made;
}

static th_sparse *all_sparse() {
  th_sparse **made = out<th_sparse>();
  CHECK_OK(th_sparse_from_dense(matrix(), 2, made));
  return *made;
}

CALL(th_sparse_new, PLACES, TH_DTYPE_FLOAT, 1, 2, list(4, 6), memory, out<th_sparse>())
CALL(th_sparse_from_parts, PLACES, indices(), matrix(), 2, list(9, 6), out<th_sparse>())
CALL(th_sparse_from_dense, PLACES, transposed(), 2, out<th_sparse>())
CALL(th_sparse_to_dense, PLACES, with_repeats(), out<th_tensor>())
CALL(th_sparse_convert, PLACES, with_repeats(), TH_DTYPE_DOUBLE, TH_MEMORY_HOST, out<th_sparse>())
CALL(th_sparse_clone, PLACES, with_repeats(), out<th_sparse>())
CALL(th_sparse_coalesce, PLACES, with_repeats(), out<th_sparse>())
CALL(th_sparse_transpose, PLACES, all_sparse(), 0, 1, out<th_sparse>())
CALL(th_sparse_resize, PLACES, with_repeats(), 1, 2, list(40, 6))
CALL(th_sparse_validate, PLACES, with_repeats())
CALL(th_sparse_indices, HOST, with_repeats(), out<th_tensor>())
CALL(th_sparse_values, HOST, with_repeats(), out<th_tensor>())

TRIAL(th_sparse_release, HOST | ALLOCATOR | ON_CUDA) {
  th_tensor *where = indices(), *values = matrix();
  th_sparse **made = out<th_sparse>();
  CHECK_OK(th_sparse_from_parts(where, values, 0, nullptr, made));
  CHECK_OK(th_tensor_release(where));
  CHECK_OK(th_tensor_release(values));
  ATTEMPT(th_sparse_release, *made);
}
