/* A tensor, a view of it and a converted copy.
 *   cc views.c $(pkg-config --cflags --libs thalloc) */
#include <stdio.h>
#include <stdlib.h>
#include <thalloc.h>

static void check(th_status status) {
  if (status == TH_OK) return;
  fprintf(stderr, "%s\n", th_last_error());
  exit(1);
}

int main(void) {
  th_tensor *matrix, *column, *integers;
  check(th_tensor_new(TH_DTYPE_FLOAT, 2, (int64_t[]){3, 4}, TH_MEMORY_HOST, &matrix));
  float *elements = th_tensor_data(matrix);
  for (int i = 0; i < 12; i++) elements[i] = (float)i + 0.5f;

  check(th_tensor_select(matrix, 1, 2, &column));
  check(th_tensor_release(matrix)); /* the view keeps the elements alive */
  check(th_tensor_convert(column, TH_DTYPE_INT, TH_MEMORY_HOST, &integers));
  const int32_t *values = th_tensor_data(integers);
  printf("column 2: %d %d %d\n", values[0], values[1], values[2]);

  check(th_tensor_release(column));
  check(th_tensor_release(integers));
  printf("bytes in use: %zu\n", th_heap_bytes());
  return 0;
}
