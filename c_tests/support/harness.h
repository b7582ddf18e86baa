/* The harness for C and C++ tests. It supplies main(), and runs each CASE in a process of its own,
 * so no case has to clean up. Include this header first. */
#ifndef HARNESS_H
#define HARNESS_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MB 1000000L
#define KIB (1L << 10)
#define MIB (1L << 20)
#define GIB (1L << 30)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* harness.c */
#define CASE(name) \
  static void name(void); \
  __attribute__((constructor)) static void register_##name(void) { register_case(#name, name); } \
  static void name(void)

void register_case(const char *name, void (*run)(void));
void before_each_case(void); /* define it if you need it */

/* These end the case, from any of its threads or child processes. */
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);
__attribute__((noreturn, format(printf, 1, 2))) void skip(const char *format, ...);

/* Starts the case again in a new program image with these variables set, for options that are read
 * once: WITH_ENV("THALLOC_LIMIT=1M"). The second time it returns. */
#define WITH_ENV(...) restart_with(__VA_ARGS__, (const char *)NULL)
void restart_with(const char *assignment, ...);

/* An empty directory, a free file name in it and a free shm_open name, all removed afterwards. */
extern char case_directory[], file_name[], shm_name[];
unsigned seconds_per_case(void);
long shrinkage(void);     /* TEST_SHRINK */
long shrunk(long rounds); /* the length of a long loop, divided by that and rounded up */

/* check.c */
#define STRINGIFY(text) #text
#define PLACE_AT(line) __FILE__ ":" STRINGIFY(line) ": "
#define PLACE PLACE_AT(__LINE__)

#define CHECK(condition) ((condition) ? (void)0 : fail("%snot true: %s", PLACE, #condition))
#define CHECK_EQ(actual, expected) check_equal((long)(actual), (long)(expected), PLACE #actual)
#define CHECK_BETWEEN(actual, low, high) \
  check_between((long)(actual), (long)(low), (long)(high), PLACE #actual)
#define CHECK_AT_MOST(actual, high) CHECK_BETWEEN(actual, INT64_MIN, high)
#define CHECK_AT_LEAST(actual, low) CHECK_BETWEEN(actual, low, INT64_MAX)
#define CHECK_TEXT(actual, expected) check_text(actual, expected)
#define CHECK_CONTAINS(text, part) check_contains(text, part, PLACE #text)

/* For the native API; these need thalloc.h. */
#define CHECK_OK(call) \
  do { \
    th_status status_ = (call); \
    if (status_) fail("%s gave %s: %s", PLACE #call, th_status_name(status_), th_last_error()); \
  } while (0)

#define CHECK_STATUS(call, expected) \
  do { \
    th_status status_ = (call); \
    if (status_ != (expected)) \
      fail("%s gave %s, expected %s (last error: %s)", PLACE #call, th_status_name(status_), \
           th_status_name(expected), th_last_error()); \
  } while (0)

#define CHECK_MESSAGE(part) CHECK_CONTAINS(th_last_error(), part)

#define CHECK_FAILS(call, expected, part) \
  do { \
    CHECK_STATUS(call, expected); \
    CHECK_MESSAGE(part); \
  } while (0)

/* For the legacy API; these need trap.h and install_trap(). The call must reach the error (or
 * argument) handler with `part` in the message. */
#define CHECK_ERROR(part, call) \
  do { \
    TRY(call); \
    check_raised(ERROR, 0, part, PLACE #call); \
  } while (0)

#define CHECK_ARG_ERROR(argument, part, call) \
  do { \
    TRY(call); \
    check_raised(ARG_ERROR, argument, part, PLACE #call); \
  } while (0)

/* The call must reach either handler, with any message. */
#define CHECK_REJECTED(call) \
  do { \
    TRY(call); \
    if (!trap.raised) fail("%saccepted: %s", PLACE, #call); \
  } while (0)

void check_equal(long actual, long expected, const char *what);
void check_between(long actual, long low, long high, const char *what);
void check_text(const char *actual, const char *expected);
void check_contains(const char *text, const char *part, const char *what);
void check_raised(int kind, int argument, const char *part, const char *call);
void fail_on_stray_error(const char *message); /* for install_trap() */

/* system.c */
enum { KILLED = 1000 };

bool is_under_a_checker(void); /* Valgrind or AddressSanitizer */
long resident_bytes(void);
long peak_resident_bytes(void);
long mapped_bytes(void);
long page_faults(void);
int open_descriptors(void);
int mapping_count(void);
void set_limit(int resource, long value); /* the soft limit of an RLIMIT_ resource */
void allow_only(long more_bytes);         /* caps the address space */
void run_threads(int count, void *(*body)(void *), void *argument);
void *shared_page(void);
pid_t start_child(void (*body)(void));
int wait_for(pid_t child);                       /* its exit status, or KILLED + the signal */
void write_file(const void *data, size_t bytes); /* to file_name */
long read_file(void *data, size_t capacity);     /* from file_name */
bool shm_exists(void);                           /* under shm_name */
void capture_stderr(void);                       /* lasts through WITH_ENV */
const char *captured_stderr(void);

#ifdef __cplusplus
}
#endif

#endif
