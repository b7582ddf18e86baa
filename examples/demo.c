/* An image loader's memory work: camera frames become batches of planar, half-precision crops,
 * which old TH code then reads, while a garbage collector keeps the heap under a limit. */
#include <TH/TH.h>
#include <thalloc.h>

#include <stdio.h>
#include <stdlib.h>

enum { HEIGHT = 480, WIDTH = 640, CHANNELS = 3, CROP = 224, BATCH = 16, STEPS = 200 };
#define MIB (1024.0 * 1024.0)

static void must(th_status status) {
  if (status == TH_OK) return;
  fprintf(stderr, "%s: %s\n", th_status_name(status), th_last_error());
  exit(1);
}

/* Batches that a scripting language has dropped, but not yet collected. */
typedef struct {
  th_tensor *tensors[STEPS];
  int count, collections;
} Garbage;

static void collect(void *data) {
  Garbage *garbage = data;
  while (garbage->count > 0) must(th_tensor_release(garbage->tensors[--garbage->count]));
  garbage->collections++;
}

/* Views crop and reorder the frame without copying; one copy then moves and converts it. */
static void load_crop(th_tensor *batch, int slot, const th_tensor *frame, int top, int left) {
  th_tensor *rows, *crop, *planar, *target;
  must(th_tensor_narrow(frame, 0, top, CROP, &rows));
  must(th_tensor_narrow(rows, 1, left, CROP, &crop));
  must(th_tensor_permute(crop, 3, (int32_t[]){2, 0, 1}, &planar));
  must(th_tensor_select(batch, 0, slot, &target));
  must(th_tensor_copy(target, planar));
  th_tensor *views[] = {rows, crop, planar, target};
  for (int i = 0; i < 4; i++) must(th_tensor_release(views[i]));
}

/* Code that was written for Torch7, and knows nothing of thalloc. */
static float last_blue_corner(THHalfTensor *batch) {
  return TH_half2float(THHalfTensor_get4d(batch, batch->size[0] - 1, 2, 0, 0));
}

int main(void) {
  static unsigned char pixels[HEIGHT][WIDTH][CHANNELS];
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++)
      for (int c = 0; c < CHANNELS; c++) pixels[y][x][c] = (unsigned char)(x + 2 * y + 50 * c);

  th_tensor *frame;
  must(th_tensor_borrow(TH_DTYPE_BYTE, pixels, 3, (int64_t[]){HEIGHT, WIDTH, CHANNELS}, NULL,
                        TH_MEMORY_HOST, TH_READ_ONLY, &frame));

  static Garbage garbage;
  th_set_gc_handler(collect, &garbage);
  th_set_limit(64 << 20);

  size_t peak = 0;
  int wrong = 0;
  for (int step = 0; step < STEPS; step++) {
    th_tensor *batch;
    must(th_tensor_new(TH_DTYPE_HALF, 4, (int64_t[]){BATCH, CHANNELS, CROP, CROP}, TH_MEMORY_HOST,
                       &batch));
    for (int slot = 0; slot < BATCH; slot++) load_crop(batch, slot, frame, step, 20 * slot);

    void *legacy;
    must(th_tensor_to_legacy(batch, TH_DTYPE_HALF, &legacy));
    wrong += last_blue_corner(legacy) != pixels[step][20 * (BATCH - 1)][2];
    THHalfTensor_free(legacy);

    garbage.tensors[garbage.count++] = batch;
    if (th_heap_bytes() > peak) peak = th_heap_bytes();
  }
  printf("thalloc %s loaded %d batches, %d of them wrong\n", th_version(), STEPS, wrong);
  printf("peak %.1f MiB under a 64 MiB limit, with %d collections\n", peak / MIB,
         garbage.collections);

  th_tensor *outside;
  th_status status = th_tensor_narrow(frame, 0, 400, CROP, &outside);
  printf("a crop past the edge gives %s\n  %s\n", th_status_name(status), th_last_error());

  collect(&garbage);
  must(th_tensor_release(frame));
  printf("%zu bytes live at the end; a trim gives back %.1f MiB\n", th_heap_bytes(), th_trim() / MIB);
  return wrong != 0 || status == TH_OK || th_heap_bytes() != 0;
}
