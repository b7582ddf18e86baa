/* PROGRAM [PREFIX]: runs each case whose name starts with PREFIX in a child process. */
#include "harness.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

enum { MAX_CASES = 1024 };

typedef struct {
  const char *name;
  void (*run)(void);
} Case;

/* Lives in a shared mapping, so it gets through even when the child is out of descriptors. */
typedef struct {
  enum { RUNNING, FINISHED, SKIPPED, FAILED } state;
  char reason[1024];
} Verdict;

static Case cases[MAX_CASES];
static int case_count;
static const Case *current;
static Verdict *verdict;
static char *program;
static bool restarted;
static char directory[1024];

char case_directory[sizeof directory + 8], file_name[sizeof case_directory + 8], shm_name[64];

void register_case(const char *name, void (*run)(void)) {
  if (case_count == MAX_CASES) abort();
  cases[case_count++] = (Case){name, run};
}

__attribute__((weak)) void before_each_case(void) {}

static const char *setting(const char *name, const char *fallback) {
  const char *value = getenv(name);
  return value && *value ? value : fallback;
}

unsigned seconds_per_case(void) { return (unsigned)atoi(setting("TEST_TIMEOUT", "60")); }

long shrinkage(void) {
  static _Thread_local long divisor;
  if (!divisor) divisor = atol(setting("TEST_SHRINK", "1"));
  return divisor > 1 ? divisor : 1;
}

long shrunk(long rounds) { return (rounds + shrinkage() - 1) / shrinkage(); }

static void conclude(int state, const char *format, va_list args) {
  if (verdict->state == FAILED) return;
  vsnprintf(verdict->reason, sizeof verdict->reason, format, args);
  verdict->state = state;
}

void fail(const char *format, ...) {
  va_list args;
  va_start(args, format);
  conclude(FAILED, format, args);
  va_end(args);
  _exit(1);
}

void skip(const char *format, ...) {
  va_list args;
  va_start(args, format);
  conclude(SKIPPED, format, args);
  va_end(args);
  _exit(0);
}

void restart_with(const char *assignment, ...) {
  if (restarted) return;
  va_list args;
  va_start(args, assignment);
  for (; assignment; assignment = va_arg(args, const char *)) putenv(strdup(assignment));
  va_end(args);
  execlp(program, program, "--restart", current->name, directory, (char *)NULL);
  fail("could not restart %s", program);
}

static void run_current(void) {
  set_limit(RLIMIT_CORE, 0);
  before_each_case();
  current->run();
  if (verdict->state == RUNNING) verdict->state = FINISHED;
  exit(0);
}

static void run_in_own_group(void) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  run_current();
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
  (void)info, (void)type, (void)walk;
  return remove(path);
}

static void remove_tree(const char *path) { nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

static bool in_skip_list(const char *name) {
  for (const char *list = setting("TEST_SKIP", ""); *(list += strspn(list, ", "));) {
    size_t length = strcspn(list, ", ");
    if (!strncmp(name, list, length)) return true;
    list += length;
  }
  return false;
}

/* Returns FINISHED, SKIPPED or FAILED. */
static int judge(const Case *c) {
  if (in_skip_list(c->name)) {
    printf("skip %s: named in TEST_SKIP\n", c->name);
    return SKIPPED;
  }
  current = c;
  *verdict = (Verdict){0};
  mkdir(case_directory, 0700);
  pid_t child = start_child(run_in_own_group);
  int status = wait_for(child);
  kill(-child, SIGKILL); /* whatever the case left running */
  remove_tree(case_directory);
  shm_unlink(shm_name);

  if (status == 0 && verdict->state == FINISHED) {
    if (setting("TEST_VERBOSE", NULL)) printf("ok   %s\n", c->name);
    return FINISHED;
  }
  if (status == 0 && verdict->state == SKIPPED) {
    printf("skip %s: %s\n", c->name, verdict->reason);
    return SKIPPED;
  }
  if (verdict->state == FAILED) printf("FAIL %s: %s\n", c->name, verdict->reason);
  else if (status == KILLED + SIGALRM) printf("FAIL %s: timed out\n", c->name);
  else if (status > KILLED) printf("FAIL %s: %s\n", c->name, strsignal(status - KILLED));
  else printf("FAIL %s: exited with status %d\n", c->name, status);
  return FAILED;
}

static void use_directory(void) {
  char path[sizeof directory + 8];
  snprintf(path, sizeof path, "%s/verdict", directory);
  int fd = open(path, O_RDWR | O_CREAT, 0600);
  if (fd < 0 || (!restarted && ftruncate(fd, sizeof *verdict)) ||
      (verdict = mmap(NULL, sizeof *verdict, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) ==
          MAP_FAILED) {
    perror(path);
    exit(2);
  }
  close(fd);
  snprintf(case_directory, sizeof case_directory, "%s/case", directory);
  snprintf(file_name, sizeof file_name, "%s/data", case_directory);
  snprintf(shm_name, sizeof shm_name, "%.60s", strrchr(directory, '/'));
}

static void resume(const char *name, const char *in_directory) {
  restarted = true;
  snprintf(directory, sizeof directory, "%s", in_directory);
  use_directory();
  for (current = cases; current < cases + case_count; current++)
    if (!strcmp(current->name, name)) run_current();
  fail("no case is named %s", name);
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const Case *)a)->name, ((const Case *)b)->name);
}

int main(int argc, char **argv) {
  program = argv[0];
  if (argc == 4 && !strcmp(argv[1], "--restart")) resume(argv[2], argv[3]);
  if (argc > 2) {
    fprintf(stderr, "usage: %s [PREFIX]\n", program);
    return 2;
  }
  const char *prefix = argc == 2 ? argv[1] : setting("TEST_FILTER", "");
  snprintf(directory, sizeof directory, "%s/th-cases-%d-XXXXXX", setting("TMPDIR", P_tmpdir),
           (int)getpid());
  if (!mkdtemp(directory)) {
    perror(directory);
    return 2;
  }
  use_directory();
  qsort(cases, (size_t)case_count, sizeof *cases, by_name);

  int totals[FAILED + 1] = {0};
  for (int i = 0; i < case_count; i++)
    if (!strncmp(cases[i].name, prefix, strlen(prefix))) totals[judge(&cases[i])]++;
  remove_tree(directory);
  printf("%d passed, %d failed\n", totals[FINISHED], totals[FAILED]);
  return totals[FAILED] || !case_count;
}
