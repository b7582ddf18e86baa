/* THSetNumThreads steers the OpenMP runtime that the program is linked with. */
#include "harness.h"

#include <TH/TH.h>

#include <omp.h>

CASE(openmp_follows_the_thread_count) {
  omp_set_dynamic(0);
  for (int wanted = 1; wanted <= 5; wanted += 2) {
    int team = 0;
    THSetNumThreads(wanted);
#pragma omp parallel reduction(+ : team)
    team++;
    CHECK_EQ(team, wanted);
    CHECK_EQ(THGetNumThreads(), wanted);
  }
  omp_set_num_threads(7);
  CHECK_EQ(THGetNumThreads(), 7);
  CHECK_EQ(THGetNumCores(), omp_get_num_procs());
}
