/* Loader processes feed batches to one consumer, with no copy.
 *
 * Each loader decodes straight into a pool of shared memory. The pool's limit paces it: when the
 * consumer falls behind, the next allocation waits for a batch to be released. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <thalloc.h>
#include <unistd.h>

enum { LOADERS = 4, BATCHES = 200, IMAGES = 32, CHANNELS = 3, SIDE = 64 };

static void check(th_status status) {
  if (status == TH_OK) return;
  fprintf(stderr, "%s\n", th_last_error());
  exit(1);
}

/* Stands in for decoding. A batch's first pixel is its number. */
static float pixel(int batch, int64_t index) { return (float)(batch + index % 255); }

static void load(int loader, int socket) {
  th_shared_pool_options options = {.size = sizeof options, .limit = 8 << 20, .wait_ms = 60000};
  th_shared_pool *pool;
  check(th_shared_pool_new(&options, &pool));
  for (int number = loader; number < BATCHES; number += LOADERS) {
    const int64_t sizes[] = {IMAGES, CHANNELS, SIDE, SIDE};
    th_tensor *batch;
    check(th_shared_pool_tensor_new(pool, TH_DTYPE_FLOAT, 4, sizes, &batch));
    float *pixels = th_tensor_data(batch);
    int64_t count = th_tensor_count(batch);
    for (int64_t i = 0; i < count; i++) pixels[i] = pixel(number, i);
    check(th_shared_send(socket, batch));
    check(th_tensor_release(batch)); /* its block is reused once the consumer releases it too */
  }
  check(th_shared_pool_release(pool));
}

/* Returns how many batches came intact. */
static int consume(int socket) {
  int intact = 0;
  th_tensor *batch;
  th_status status;
  while ((status = th_shared_receive(socket, 0, &batch)) == TH_OK) {
    const float *pixels = th_tensor_data(batch);
    int64_t count = th_tensor_count(batch), right = 0;
    for (int64_t i = 0; i < count; i++) right += pixels[i] == pixel((int)pixels[0], i);
    intact += th_tensor_size(batch, 0) == IMAGES && right == count;
    check(th_tensor_release(batch));
  }
  if (status != TH_ERR_CLOSED) check(status); /* it is closed once every loader has ended */
  return intact;
}

int main(void) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) return perror("socketpair"), 1;
  for (int loader = 0; loader < LOADERS; loader++) {
    pid_t child = fork();
    if (child < 0) return perror("fork"), 1;
    if (child == 0) {
      close(ends[0]);
      load(loader, ends[1]);
      return 0;
    }
  }
  close(ends[1]);
  int intact = consume(ends[0]);
  while (wait(NULL) > 0) continue;
  printf("%d of %d batches came intact from %d loaders\n", intact, BATCHES, LOADERS);
  return intact != BATCHES;
}
