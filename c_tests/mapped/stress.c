/* One pool under threads, forks and kills at once. */
#include "support.h"

#include <pthread.h>

static th_shared_pool *pool;

/* Each tensor's bytes follow from its length, so any overlap of two blocks shows. */
static char mark(long length) { return (char)(length % 251); }

static void *consume(void *unused) {
  th_tensor *held[16] = {0}, *tensor;
  unsigned seed = (unsigned)gettid();
  while (th_shared_receive(there, 0, &tensor) == TH_OK) {
    th_tensor **slot = &held[rand_r(&seed) % 16];
    if (*slot) {
      check_filled(*slot, mark(th_tensor_count(*slot)));
      CHECK_OK(th_tensor_release(*slot));
    }
    *slot = tensor;
  }
  CHECK_MESSAGE("has closed");
  return unused;
}

static void consume_on_threads(void) {
  close(here);
  run_threads(2, consume, NULL);
}

static _Atomic bool stopping;

static void *produce(void *first_seed) {
  unsigned seed = (unsigned)(uintptr_t)first_seed;
  while (!stopping) {
    long length = 1 + rand_r(&seed) % 20000;
    send_filled(pool, here, length, mark(length));
  }
  return NULL;
}

CASE(pool_stays_consistent_while_receivers_are_forked_and_killed) {
  connect_ends(SOCK_SEQPACKET);
  pool = new_pool(8 * MIB, 30000);
  pid_t steady = start_child(consume_on_threads);
  pthread_t producers[2];
  for (uintptr_t i = 0; i < 2; i++) pthread_create(&producers[i], NULL, produce, (void *)i);
  for (int round = 0; round < shrunk(100); round++) {
    pid_t victim = start_child(consume_on_threads);
    usleep(round * 200);
    kill_and_wait(victim);
  }
  stopping = true;
  for (int i = 0; i < 2; i++) pthread_join(producers[i], NULL);
  close(here);
  CHECK_EQ(wait_for(steady), 0);
  CHECK_EQ(stats_of(pool).blocks, 0);
}
