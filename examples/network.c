/* A small network over batches of changing size, which allocates nothing once it is warm.
 *
 *   a scope       owns the whole network, so one call tears it down
 *   a buffer      holds each batch as it is "decoded"
 *   a pool        lends the activations
 *   a scratchpad  holds a layer's temporaries
 *
 * cc -O2 network.c -lthalloc && ./a.out [PASSES]
 */
#include <thalloc.h>

#include <stdio.h>
#include <stdlib.h>

#define MUST(call) ((call) == TH_OK ? (void)0 : die())

enum { LAYERS = 3 };
static const int64_t WIDTHS[LAYERS + 1] = {48, 96, 64, 10};
static const int64_t BATCHES[] = {3, 17, 8, 64, 1, 40, 25};

typedef struct {
  th_scope *owner;
  th_tensor *weights[LAYERS];
  th_buffer *batch;
  th_pool *activations;
  th_scratch *scratch;
} Network;

static void die(void) {
  fprintf(stderr, "network: %s\n", th_last_error());
  exit(1);
}

static void fill_with_noise(float *values, int64_t count, uint32_t seed) {
  for (int64_t i = 0; i < count; i++) {
    seed = seed * 1664525 + 1013904223;
    values[i] = (float)(seed >> 8) / (1 << 23) - 1;
  }
}

static Network build(void) {
  Network net;
  MUST(th_scope_new(NULL, &net.owner));
  for (int layer = 0; layer < LAYERS; layer++) {
    th_tensor **weights = &net.weights[layer];
    MUST(th_tensor_new(TH_DTYPE_FLOAT, 2, &WIDTHS[layer], TH_MEMORY_HOST, weights));
    MUST(th_scope_add(net.owner, *weights));
    fill_with_noise(th_tensor_data(*weights), th_tensor_count(*weights), layer);
  }
  MUST(th_buffer_new(TH_MEMORY_HOST, 0, &net.batch));
  MUST(th_scope_add(net.owner, net.batch));
  MUST(th_pool_new("activations", TH_MEMORY_HOST, NULL, &net.activations));
  MUST(th_scope_add(net.owner, net.activations));
  MUST(th_scratch_new(TH_MEMORY_HOST, &net.scratch));
  MUST(th_scope_add(net.owner, net.scratch));
  return net;
}

/* Centres each row of the input, multiplies by the weights, and clips at zero. */
static th_tensor *apply(Network *net, int layer, const float *in, int64_t rows) {
  int64_t inputs = WIDTHS[layer], outputs = WIDTHS[layer + 1];
  th_tensor *result;
  MUST(th_pool_acquire(net->activations, TH_DTYPE_FLOAT, 2, (int64_t[]){rows, outputs}, &result));
  float *out = th_tensor_data(result), *weights = th_tensor_data(net->weights[layer]);

  th_scratch_position start;
  MUST(th_scratch_mark(net->scratch, &start));
  float *means = th_scratch_take(net->scratch, rows * sizeof(float), 0);
  float *centred = th_scratch_take(net->scratch, rows * inputs * sizeof(float), 0);
  if (!means || !centred) die();
  for (int64_t row = 0; row < rows; row++) {
    means[row] = 0;
    for (int64_t i = 0; i < inputs; i++) means[row] += in[row * inputs + i] / inputs;
  }
  for (int64_t i = 0; i < rows * inputs; i++) centred[i] = in[i] - means[i / inputs];
  for (int64_t i = 0; i < rows * outputs; i++) {
    float sum = 0, *row = centred + i / outputs * inputs;
    for (int64_t k = 0; k < inputs; k++) sum += row[k] * weights[k * outputs + i % outputs];
    out[i] = sum > 0 ? sum : 0;
  }
  MUST(th_scratch_rewind(net->scratch, start));
  return result;
}

/* The sum of the outputs for one batch. */
static double infer(Network *net, int64_t rows) {
  MUST(th_buffer_resize_discard(net->batch, rows * WIDTHS[0] * sizeof(float)));
  float *values = th_buffer_data(net->batch);
  fill_with_noise(values, rows * WIDTHS[0], rows);

  th_tensor *previous = NULL;
  for (int layer = 0; layer < LAYERS; layer++) {
    th_tensor *next = apply(net, layer, values, rows);
    if (previous) MUST(th_pool_release(net->activations, previous));
    values = th_tensor_data(previous = next);
  }
  double sum = 0;
  for (int64_t i = 0; i < rows * WIDTHS[LAYERS]; i++) sum += values[i];

  MUST(th_pool_reset(net->activations, true));
  MUST(th_scratch_reset(net->scratch));
  return sum;
}

int main(int count, char **arguments) {
  int passes = count > 1 ? atoi(arguments[1]) : 4;
  Network net = build();
  for (int pass = 1; pass <= passes; pass++) {
    double sum = 0;
    for (size_t i = 0; i < sizeof BATCHES / sizeof *BATCHES; i++) sum += infer(&net, BATCHES[i]);
    th_pool_stats pool = {.size = sizeof pool};
    th_scope_stats all = {.size = sizeof all};
    MUST(th_pool_get_stats(net.activations, &pool));
    MUST(th_scope_get_stats(net.owner, &all));
    printf("pass %d: sum %.0f, %ju tensors from %ju buffers, %zu bytes held\n", pass, sum,
           (uintmax_t)pool.acquires, (uintmax_t)pool.allocations, all.bytes);
  }
  MUST(th_scope_close(net.owner));
  printf("closed: %zu bytes live\n", th_heap_bytes());
  return 0;
}
