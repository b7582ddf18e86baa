#define _GNU_SOURCE
#include "methods.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <thalloc.h>
#include <unistd.h>

int ends[2];

void die(const char *what) {
  fprintf(stderr, "handoff: %s failed (errno: %s; thalloc: %s)\n", what, strerror(errno),
          th_last_error());
  _exit(1);
}

#define MUST(condition) ((condition) ? (void)0 : die(#condition))

void move_bytes(int fd, void *data, size_t bytes, bool writes) {
  for (size_t done = 0; done < bytes;) {
    char *rest = (char *)data + done;
    ssize_t moved = writes ? write(fd, rest, bytes - done) : read(fd, rest, bytes - done);
    MUST(moved > 0);
    done += (size_t)moved;
  }
}

static void produce(const Workload *workload, uint64_t *words, uint64_t number) {
  size_t count = workload->bytes / sizeof *words, step = workload->in_full ? 1 : count - 1;
  for (size_t i = 0; i < count; i += step) words[i] = number;
}

static void consume(const Workload *workload, const uint64_t *words, uint64_t number) {
  size_t count = workload->bytes / sizeof *words, step = workload->in_full ? 1 : count - 1;
  uint64_t wrong_bits = 0;
  for (size_t i = 0; i < count; i += step) wrong_bits |= words[i] ^ number;
  MUST(wrong_bits == 0);
}

static th_shared_pool *pool;

static bool start_pool(const Workload *workload) {
  (void)workload;
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  MUST(th_shared_pool_new(NULL, &pool) == TH_OK);
  return true;
}

static void send_from_pool(const Workload *workload, uint64_t number) {
  th_tensor *tensor;
  int64_t size = (int64_t)(workload->bytes / 8);
  MUST(th_shared_pool_tensor_new(pool, TH_DTYPE_LONG, 1, &size, &tensor) == TH_OK);
  produce(workload, th_tensor_data(tensor), number);
  MUST(th_shared_send(ends[1], tensor) == TH_OK);
  th_tensor_release(tensor);
}

static void receive_from_pool(const Workload *workload, uint64_t number) {
  th_tensor *tensor;
  MUST(th_shared_receive(ends[0], 0, &tensor) == TH_OK);
  consume(workload, th_tensor_data(tensor), number);
  th_tensor_release(tensor);
}

static void stop_pool(void) { th_shared_pool_release(pool); }

const Method pool_method = {"pool", start_pool, send_from_pool, receive_from_pool, stop_pool};

/* Each end reuses one buffer, and the pipe is as large as an unprivileged process may make it. */
static uint64_t *buffer;

static bool start_pipe(const Workload *workload) {
  MUST(pipe(ends) == 0 && (buffer = malloc(workload->bytes)));
  memset(buffer, 1, workload->bytes);
  fcntl(ends[1], F_SETPIPE_SZ, 1 << 20);
  return true;
}

static void send_to_pipe(const Workload *workload, uint64_t number) {
  produce(workload, buffer, number);
  move_bytes(ends[1], buffer, workload->bytes, true);
}

static void receive_from_pipe(const Workload *workload, uint64_t number) {
  move_bytes(ends[0], buffer, workload->bytes, false);
  consume(workload, buffer, number);
}

static void stop_pipe(void) { free(buffer); }

const Method pipe_method = {"pipe", start_pipe, send_to_pipe, receive_from_pipe, stop_pipe};

/* A named segment for each tensor. The sender adds a reference that travels with the name. The
 * allocator is called directly, so these peers do not pay for a storage or a tensor. */
enum { SHAREDMEM = 2, EXCLUSIVE = 4, NOCREATE = 8, NAME_BYTES = 64 };

static struct {
  void *(*new_context)(const char *name, int flags);
  void (*incref)(void *context, void *data);
  int (*decref)(void *context, void *data);
  const struct {
    void *(*malloc)(void *context, ptrdiff_t bytes);
    void *(*realloc)(void *context, void *data, ptrdiff_t bytes);
    void (*free)(void *context, void *data);
  } *allocator;
} th;

static void find_allocator(void *library) {
  MUST(th.new_context = dlsym(library, "THMapAllocatorContext_new"));
  MUST(th.incref = dlsym(library, "THRefcountedMapAllocator_incref"));
  MUST(th.decref = dlsym(library, "THRefcountedMapAllocator_decref"));
  MUST(th.allocator = dlsym(library, "THRefcountedMapAllocator"));
}

static void *new_segment(char name[NAME_BYTES], size_t bytes, void **context) {
  static pid_t process;
  static unsigned long made;
  if (!process) process = getpid();
  snprintf(name, NAME_BYTES, "/thalloc-handoff-%d-%lu", process, made++);
  *context = th.new_context(name, SHAREDMEM | EXCLUSIVE);
  return th.allocator->malloc(*context, (ptrdiff_t)bytes);
}

static void send_segment(const Workload *workload, uint64_t number) {
  char name[NAME_BYTES] = "";
  void *context, *data = new_segment(name, workload->bytes, &context);
  produce(workload, data, number);
  th.incref(context, data);
  move_bytes(ends[1], name, sizeof name, true);
  th.allocator->free(context, data);
}

static void receive_segment(const Workload *workload, uint64_t number) {
  char name[NAME_BYTES];
  move_bytes(ends[0], name, sizeof name, false);
  void *context = th.new_context(name, SHAREDMEM | NOCREATE);
  void *data = th.allocator->malloc(context, (ptrdiff_t)workload->bytes);
  th.decref(context, data);
  consume(workload, data, number);
  th.allocator->free(context, data);
}

/* libTH may lack the allocator, and /dev/shm the room. Either ends the process that tries. */
static bool start_segments(const Workload *workload) {
  int status;
  pid_t probe = fork();
  if (probe == 0) {
    char name[NAME_BYTES];
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    void *context, *data = new_segment(name, workload->bytes, &context);
    th.allocator->free(context, data);
    _exit(0);
  }
  MUST(waitpid(probe, &status, 0) == probe);
  if (status == 0) MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  return status == 0;
}

static bool start_legacy(const Workload *workload) {
  find_allocator(RTLD_DEFAULT);
  return start_segments(workload);
}

static bool start_libth(const Workload *workload) {
  const char *path = getenv("TH");
  if (!path || !*path) return false;
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  if (!library) die(dlerror());
  find_allocator(library);
  return start_segments(workload);
}

const Method legacy_method = {"thalloc's TH segments", start_legacy, send_segment, receive_segment,
                              NULL};
const Method libth_method = {"libTH's segments", start_libth, send_segment, receive_segment, NULL};
