/* What recording does to the program. tool.py reads the files. */
#include "report.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

static void churn(int rounds) {
  for (int i = 0; i < rounds; i++) {
    THFloatTensor *tensor = THFloatTensor_newWithSize1d(1 + i % 50);
    CHECK(tensor);
    THFloatTensor_free(tensor);
  }
}

static long size_of(const char *path) {
  struct stat file;
  CHECK(!stat(path, &file));
  return file.st_size;
}

CASE(recording_takes_bounded_memory) {
  CHECK_OK(th_option_set("trace", file_name));
  churn(10000);
  long before = resident_bytes();
  churn(600000);
  CHECK_AT_MOST(resident_bytes() - before, 4 * MIB);
  CHECK_AT_LEAST(size_of(file_name), 16 * MIB);
}

CASE(recording_that_cannot_start_warns_once) {
  capture_stderr();
  WITH_ENV("THALLOC_TRACE=no such folder/trace");
  churn(100);
  CHECK_EQ(occurrences(captured_stderr(), "\n"), 1);
  CHECK_CONTAINS(captured_stderr(), "no such folder/trace\": No such file");
}

CASE(recording_that_runs_out_of_room_warns_once) {
  capture_stderr();
  set_limit(RLIMIT_FSIZE, 100000);
  CHECK_OK(th_option_set("trace", file_name));
  churn(50000);
  CHECK_EQ(occurrences(captured_stderr(), "\n"), 1);
  CHECK_CONTAINS(captured_stderr(), "cannot go on recording");
  CHECK_BETWEEN(size_of(file_name), 80000, 100000);
}

CASE(recording_never_writes_to_a_descriptor_that_the_program_reused) {
  capture_stderr();
  int number = dup(0);
  close(number);
  CHECK_OK(th_option_set("trace", file_name));
  CHECK(!close(number));
  CHECK_EQ(open(case_directory, O_TMPFILE | O_RDWR, 0600), number);
  churn(50000);
  CHECK_EQ(lseek(number, 0, SEEK_END), 0);
  CHECK_CONTAINS(captured_stderr(), "recording is off");
}

static _Atomic bool is_done;

static void *keep_busy(void *unused) {
  char text[4096];
  while (!is_done) {
    CHECK_OK(th_region_push("busy"));
    th_free(th_realloc(th_alloc(300 * KIB), 100));
    th_stats_text(text, sizeof text);
    CHECK_OK(th_region_pop());
  }
  return unused;
}

static void allocate_in_child(void) {
  churn(10);
  CHECK_AT_LEAST(heap_stats().allocations, 50);
}

CASE(recording_and_checking_survive_forks_among_busy_threads) {
  pthread_t threads[2];
  capture_stderr();
  CHECK_OK(th_option_set("trace", file_name));
  CHECK_OK(th_option_set("quarantine", "1M"));
  CHECK_OK(th_option_set("debug", "1"));
  for (int i = 0; i < 2; i++) CHECK(!pthread_create(&threads[i], NULL, keep_busy, NULL));
  for (int i = 0; i < shrunk(30); i++) CHECK_EQ(wait_for(start_child(allocate_in_child)), 0);
  is_done = true;
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  CHECK_EQ(occurrences(captured_stderr(), "a block of"), 0);
}
