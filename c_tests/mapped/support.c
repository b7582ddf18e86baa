#include "support.h"

#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mount.h>
#include <sys/prctl.h>

enum { NOBODY = 65534 };

int here, there;
static atomic_int *progress;

void before_each_case(void) { progress = shared_page(); }

char *bytes_of(th_storage *storage) { return th_storage_data(storage); }

char *data_of(th_tensor *tensor) { return th_tensor_data(tensor); }

th_tensor *tensor_over(th_storage *storage) {
  th_tensor *tensor;
  int64_t count = th_storage_count(storage);
  CHECK_OK(th_tensor_from_storage(storage, 0, 1, &count, NULL, &tensor));
  return tensor;
}

void check_file(const char *expected, long bytes) {
  static char contents[1 << 16];
  CHECK_EQ(read_file(contents, sizeof contents), bytes);
  CHECK(!memcmp(contents, expected, bytes));
}

struct stat status_of(const char *path) {
  struct stat status;
  CHECK(stat(path, &status) == 0);
  return status;
}

void write_text(const char *path, const char *format, ...) {
  FILE *file = fopen(path, "w");
  if (!file) skip("cannot write %s: %s", path, strerror(errno));
  va_list arguments;
  va_start(arguments, format);
  vfprintf(file, format, arguments);
  va_end(arguments);
  if (fclose(file) != 0) skip("cannot write %s: %s", path, strerror(errno));
}

static void enter_private_namespace(void) {
  unsigned user = getuid(), group = getgid();
  if (unshare(CLONE_NEWNS) == 0) return;
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) skip("no mount namespace: %s", strerror(errno));
  write_text("/proc/self/setgroups", "deny");
  write_text("/proc/self/uid_map", "0 %u 1", user);
  write_text("/proc/self/gid_map", "0 %u 1", group);
}

void mount_small(const char *path, long bytes) {
  char options[32];
  snprintf(options, sizeof options, "size=%ld", bytes);
  enter_private_namespace();
  if (mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) ||
      mount("small", path, "tmpfs", 0, options))
    skip("cannot mount a tmpfs: %s", strerror(errno));
}

void drop_privileges(void) {
  if (geteuid() == 0 && setuid(NOBODY) != 0) skip("cannot leave root: %s", strerror(errno));
}

int memfd_mappings(void) {
  char line[1024];
  int count = 0;
  FILE *maps = fopen("/proc/self/maps", "r");
  CHECK(maps);
  while (fgets(line, sizeof line, maps)) count += strstr(line, "/memfd:") != NULL;
  fclose(maps);
  return count;
}

void connect_ends(int type) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, type, 0, ends) == 0);
  here = ends[0];
  there = ends[1];
}

static void (*peer_body)(void);

static void run_peer(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  close(here);
  peer_body();
}

pid_t start_peer(void (*body)(void)) {
  connect_ends(SOCK_STREAM);
  peer_body = body;
  pid_t peer = start_child(run_peer);
  close(there);
  return peer;
}

void kill_and_wait(pid_t child) {
  CHECK(kill(child, SIGKILL) == 0);
  CHECK_EQ(wait_for(child), KILLED + SIGKILL);
}

void reach(int step) { *progress = step; }

void await(int step) {
  while (*progress < step) usleep(200);
}

th_tensor *filled(th_shared_pool *pool, long bytes, char value) {
  th_tensor *tensor;
  int64_t size = bytes;
  CHECK_OK(pool ? th_shared_pool_tensor_new(pool, TH_DTYPE_BYTE, 1, &size, &tensor)
                : th_shared_tensor_new(TH_DTYPE_BYTE, 1, &size, &tensor));
  if (bytes > 0) memset(data_of(tensor), value, bytes);
  return tensor;
}

void check_filled(th_tensor *tensor, char value) {
  const char *data = data_of(tensor);
  CHECK_EQ(data[0], value);
  CHECK(!memcmp(data, data + 1, th_tensor_count(tensor) - 1));
}

void send_filled(th_shared_pool *pool, int socket, long bytes, char value) {
  th_tensor *tensor = filled(pool, bytes, value);
  CHECK_OK(th_shared_send(socket, tensor));
  CHECK_OK(th_tensor_release(tensor));
}

th_tensor *receive(int socket) {
  th_tensor *tensor;
  CHECK_OK(th_shared_receive(socket, 0, &tensor));
  return tensor;
}

typedef union {
  struct cmsghdr header;
  char room[CMSG_SPACE(253 * sizeof(int))];
} Control;

void send_raw(int socket, const void *bytes, size_t length, const int *fds, int fd_count) {
  size_t fd_bytes = fd_count * sizeof *fds;
  Control control = {.room = {0}};
  control.header.cmsg_len = CMSG_LEN(fd_bytes);
  control.header.cmsg_level = SOL_SOCKET;
  control.header.cmsg_type = SCM_RIGHTS;
  memcpy(CMSG_DATA(&control.header), fds, fd_bytes);
  struct iovec data = {(void *)bytes, length};
  struct msghdr header = {.msg_iov = &data,
                          .msg_iovlen = 1,
                          .msg_control = &control,
                          .msg_controllen = fd_count ? CMSG_SPACE(fd_bytes) : 0};
  CHECK_EQ(sendmsg(socket, &header, 0), length);
}

int receive_raw(int socket, Message *message) {
  Control control;
  struct iovec data = {message, sizeof *message};
  struct msghdr header = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  CHECK_EQ(recvmsg(socket, &header, 0), sizeof *message);
  CHECK_EQ(header.msg_controllen, CMSG_SPACE(sizeof(int)));
  int fd;
  memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
  return fd;
}

th_shared_pool *new_pool(long limit, int wait_ms) {
  th_shared_pool_options options = {.size = sizeof options, .limit = limit, .wait_ms = wait_ms};
  th_shared_pool *pool;
  CHECK_OK(th_shared_pool_new(&options, &pool));
  return pool;
}

th_shared_pool_stats stats_of(th_shared_pool *pool) {
  th_shared_pool_stats stats = {.size = sizeof stats};
  CHECK_OK(th_shared_pool_get_stats(pool, &stats));
  return stats;
}
