/* Makes about COUNT events and prints the nanoseconds for each. usage: events KIND COUNT
 * churn replaces blocks at random, region does so inside a region, and hoard frees nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thalloc.h>
#include <time.h>

enum { WINDOW = 4096 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static void churn(long steps) {
  static void *live[WINDOW];
  uint64_t random = 1;
  for (long i = 0; i < steps; i++) {
    random = random * 6364136223846793005u + 1442695040888963407u;
    void **slot = &live[(random >> 33) % WINDOW];
    th_free(*slot);
    *slot = th_alloc(16 + (random >> 54));
  }
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  long count = atol(argv[2]);
  if (!strcmp(argv[1], "region")) th_region_push("all");
  double start = now();
  if (strcmp(argv[1], "hoard"))
    churn(count / 2);
  else
    for (long i = 0; i < count; i++) th_alloc(16);
  printf("%.2f\n", (now() - start) / count);
  return 0;
}
