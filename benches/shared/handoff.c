/* Times the life of a tensor that goes to another process: made, written, sent, received, checked
 * and released at both ends. `--once` runs each workload briefly, to show that it works. */
#define _GNU_SOURCE
#include "methods.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { ROUNDS = 5, WARM_UP_BURSTS = 2 };

static const Workload workloads[] = {
    {"64 MiB, first and last word touched", 64 << 20, false, 1, 8, false},
    {"64 MiB, written and read in full", 64 << 20, true, 1, 4, false},
    {"4 KiB, written and read in full, streamed", 4 << 10, true, 1000, 8, false},
    {"4 KiB, written and read in full, each one answered", 4 << 10, true, 1, 2000, false},
    {"4 KiB, written and read in full, each one answered, one core", 4 << 10, true, 1, 2000, true},
};
static const Method *const methods[] = {&pool_method, &pipe_method, &legacy_method, &libth_method};

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

/* One end of a run. Returns the microseconds for each tensor. */
static double take_part(const Method *method, const Workload *workload, bool sends, int answers) {
  uint64_t number = 1;
  double start = 0;
  for (int burst = -WARM_UP_BURSTS; burst < workload->bursts; burst++) {
    if (burst == 0) start = microseconds();
    for (int i = 0; i < workload->burst; i++)
      (sends ? method->send : method->receive)(workload, number++);
    move_bytes(answers, &(char){0}, 1, !sends);
  }
  return (microseconds() - start) / (workload->bursts * workload->burst);
}

/* 0 if the method is not available. */
static double measure(const Method *method, const Workload *workload) {
  int answers[2], status;
  fflush(stdout);
  if (!method->start(workload)) return 0;
  if (pipe(answers) != 0) die("pipe");
  pid_t receiver = fork();
  if (receiver < 0) die("fork");
  bool sends = receiver != 0;
  close(ends[!sends]);
  close(answers[sends]);
  double time = take_part(method, workload, sends, answers[!sends]);
  if (!sends) _exit(0);
  if (waitpid(receiver, &status, 0) != receiver || status != 0) die("the receiver");
  close(ends[1]);
  close(answers[0]);
  if (method->stop) method->stop();
  return time;
}

static int ascending(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

static void compare(const Workload *workload, int rounds) {
  double times[COUNT_OF(methods)][ROUNDS];
  cpu_set_t all, one = {0};
  CPU_SET(sched_getcpu(), &one);
  if (sched_getaffinity(0, sizeof all, &all) != 0) die("sched_getaffinity");
  if (workload->one_core && sched_setaffinity(0, sizeof one, &one) != 0) die("sched_setaffinity");
  for (int round = 0; round < rounds; round++)
    for (size_t i = 0; i < COUNT_OF(methods); i++) times[i][round] = measure(methods[i], workload);
  sched_setaffinity(0, sizeof all, &all);
  puts(workload->name);
  for (size_t i = 0; i < COUNT_OF(methods); i++) {
    qsort(times[i], (size_t)rounds, sizeof(double), ascending);
    double median = times[i][rounds / 2];
    if (times[i][0] == 0) printf("  %-22s not available\n", methods[i]->name);
    else
      printf("  %-22s %9.1f us (%.1f to %.1f), %.2f times the pool's\n", methods[i]->name, median,
             times[i][0], times[i][rounds - 1], median / times[0][rounds / 2]);
  }
}

int main(int argc, char **argv) {
  bool once = argc == 2 && !strcmp(argv[1], "--once");
  if (argc > 1 && !once) {
    fprintf(stderr, "usage: %s [--once]\n", argv[0]);
    return 2;
  }
  int rounds = once ? 1 : ROUNDS;
  printf("Time for each tensor: the median and the range of %d rounds.\n", rounds);
  for (size_t i = 0; i < COUNT_OF(workloads); i++) {
    Workload workload = workloads[i];
    if (once) workload.bursts = 1;
    compare(&workload, rounds);
  }
}
