/* Anonymous shared storages, and sending them. */
#include "support.h"

#include <sys/inotify.h>
#include <sys/mount.h>

static const int socket_types[] = {SOCK_STREAM, SOCK_SEQPACKET, SOCK_DGRAM};

static void answer_in_place(void) {
  th_tensor *tensor = receive(there);
  check_filled(tensor, 'a');
  memset(data_of(tensor), 'b', th_tensor_count(tensor));
}

CASE(segment_is_shared_and_not_copied) {
  for (size_t i = 0; i < COUNT_OF(socket_types); i++) {
    connect_ends(socket_types[i]);
    pid_t peer = start_child(answer_in_place);
    th_tensor *tensor = filled(NULL, 100000, 'a');
    CHECK_OK(th_shared_send(here, tensor));
    CHECK_EQ(wait_for(peer), 0);
    check_filled(tensor, 'b');
  }
}

CASE(segment_and_block_arrive_as_the_view_that_was_sent) {
  connect_ends(SOCK_STREAM);
  const int64_t sizes[] = {5, 7};
  th_tensor *wholes[2], *rows, *view;
  CHECK_OK(th_shared_tensor_new(TH_DTYPE_SHORT, 2, sizes, &wholes[0]));
  CHECK_OK(th_shared_pool_tensor_new(new_pool(0, 0), TH_DTYPE_SHORT, 2, sizes, &wholes[1]));
  for (int i = 0; i < 2; i++) {
    CHECK_OK(th_tensor_fill(wholes[i], 1));
    CHECK_OK(th_tensor_narrow(wholes[i], 0, 2, 2, &rows));
    CHECK_OK(th_tensor_transpose(rows, 0, 1, &view));
    CHECK_OK(th_shared_send(here, view));
    th_tensor *received = receive(there);
    CHECK(th_tensor_dtype(received) == TH_DTYPE_SHORT && th_tensor_offset(received) == 14);
    CHECK(th_tensor_size(received, 0) == 7 && th_tensor_stride(received, 1) == 7);
    CHECK_OK(th_tensor_fill(received, 9));
    for (int at = 0; at < 35; at++)
      CHECK_EQ(((short *)data_of(wholes[i]))[at], at / 14 == 1 ? 9 : 1);
  }
}

static void receive_as_another_user(void) {
  drop_privileges();
  for (int i = 0; i < 2; i++) check_filled(receive(there), 'a');
}

CASE(segment_and_block_reach_a_process_without_privileges) {
  pid_t peer = start_peer(receive_as_another_user);
  send_filled(NULL, here, 100, 'a');
  send_filled(new_pool(0, 0), here, 100, 'a');
  CHECK_EQ(wait_for(peer), 0);
}

CASE(segment_is_outside_the_heap_and_its_limit) {
  WITH_ENV("THALLOC_LIMIT=1M");
  size_t before = th_heap_bytes();
  th_tensor *tensors[] = {filled(NULL, 8 * MIB, 1), filled(new_pool(0, 0), 8 * MIB, 1)};
  CHECK_AT_MOST(th_heap_bytes() - before, KIB);
  for (int i = 0; i < 2; i++) CHECK_OK(th_tensor_release(tensors[i]));
  CHECK_EQ(th_heap_bytes(), before);
}

CASE(segment_does_not_depend_on_dev_shm) {
  mount_small("/dev/shm", 4096);
  check_filled(filled(NULL, 32 * MIB, 1), 1);
  check_filled(filled(new_pool(0, 0), 32 * MIB, 2), 2);
}

CASE(segment_starts_as_zeros_and_is_sealed) {
  th_storage *storage;
  CHECK_OK(th_shared_storage_new(TH_DTYPE_BYTE, 10000, &storage));
  check_filled(tensor_over(storage), 0);
  CHECK_STATUS(th_storage_resize(storage, 20000), TH_ERR_NOT_RESIZABLE);
  connect_ends(SOCK_STREAM);
  CHECK_OK(th_shared_send(here, tensor_over(storage)));
  send_filled(new_pool(0, 0), here, 1, 0);
  for (int i = 0; i < 2; i++) {
    Message message;
    CHECK(ftruncate(receive_raw(there, &message), 0) == -1 && errno == EPERM);
  }
}

static void hold_for_ever(void) {
  receive(there);
  receive(there);
  reach(1);
  pause();
}

static int watcher;

static void watch_next_file(void) {
  Message message;
  char path[64];
  int fd = receive_raw(there, &message);
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  CHECK(inotify_add_watch(watcher, path, IN_DELETE_SELF) >= 0 && close(fd) == 0);
}

static void create_and_hold_for_ever(void) {
  th_tensor *tensors[] = {filled(NULL, MIB, 1), filled(new_pool(0, 0), MIB, 1)};
  for (int i = 0; i < 4; i++) CHECK_OK(th_shared_send(here, tensors[i % 2]));
  pause();
}

/* The kernel ends a watch when the file's last reference goes. */
static int files_gone(void) {
  struct inotify_event event;
  int gone = 0;
  while (read(watcher, &event, sizeof event) > 0) gone += !!(event.mask & IN_IGNORED);
  return gone;
}

CASE(segment_and_pool_are_gone_when_every_holder_is_killed) {
  watcher = inotify_init1(IN_NONBLOCK);
  connect_ends(SOCK_STREAM);
  pid_t creator = start_child(create_and_hold_for_ever);
  watch_next_file();
  watch_next_file();
  pid_t holder = start_child(hold_for_ever);
  await(1);
  kill_and_wait(creator);
  CHECK_EQ(files_gone(), 0);
  kill_and_wait(holder);
  CHECK_EQ(files_gone(), 2);
}

static void send_and_die(void) {
  send_filled(NULL, there, 5000, 'a');
  send_filled(new_pool(0, 0), there, 5000, 'b');
  raise(SIGKILL);
}

CASE(segment_and_block_outlive_their_killed_sender) {
  CHECK_EQ(wait_for(start_peer(send_and_die)), KILLED + SIGKILL);
  int descriptors = open_descriptors();
  th_tensor *first = receive(here), *second = receive(here), *none = NULL;
  CHECK_STATUS(th_shared_receive(here, 0, &none), TH_ERR_CLOSED);
  CHECK_STATUS(th_shared_send(here, filled(NULL, 0, 0)), TH_ERR_CLOSED);
  check_filled(first, 'a');
  check_filled(second, 'b');
  CHECK_OK(th_tensor_release(first));
  CHECK_OK(th_tensor_release(second));
  CHECK_EQ(memfd_mappings(), 0);
  CHECK_EQ(open_descriptors(), descriptors + 1); /* that of the tensor that was not sent */
}

CASE(segment_received_holds_no_descriptor_unless_forwardable) {
  connect_ends(SOCK_SEQPACKET);
  set_limit(RLIMIT_NOFILE, 64);
  th_tensor *tensor = NULL;
  for (int i = 0; i < 1000; i++) {
    send_filled(NULL, here, 100, (char)i);
    check_filled(tensor = receive(there), (char)i);
  }
  CHECK_FAILS(th_shared_send(here, tensor), TH_ERR_UNSUPPORTED, "TH_RECEIVE_FORWARDABLE");
  send_filled(NULL, here, 100, 'f');
  CHECK_OK(th_shared_receive(there, TH_RECEIVE_FORWARDABLE, &tensor));
  CHECK_OK(th_shared_send(there, tensor));
  check_filled(receive(here), 'f');
}

CASE(segment_waits_in_the_socket_while_there_are_no_descriptors) {
  connect_ends(SOCK_STREAM);
  send_filled(NULL, here, 100, 'a');
  th_tensor *tensor = NULL;
  th_storage *storage = NULL;
  th_shared_pool *pool = NULL;
  set_limit(RLIMIT_NOFILE, 1);
  CHECK_FAILS(th_shared_receive(there, 0, &tensor), TH_ERR_SYSTEM, "EMFILE");
  CHECK_FAILS(th_shared_storage_new(TH_DTYPE_INT, 25, &storage), TH_ERR_SYSTEM, "100 bytes");
  CHECK_FAILS(th_shared_pool_new(NULL, &pool), TH_ERR_SYSTEM, "EMFILE");
  CHECK(!tensor && !storage && !pool);
  set_limit(RLIMIT_NOFILE, 64);
  check_filled(receive(there), 'a');
}

static void send_with_few_descriptors(void) {
  drop_privileges();
  set_limit(RLIMIT_NOFILE, 20);
  for (int i = 0; i < 60; i++) {
    if (i == 20) reach(1);
    send_filled(NULL, there, 10, (char)i);
  }
}

CASE(segment_sender_waits_when_too_many_descriptors_are_queued) {
  pid_t peer = start_peer(send_with_few_descriptors);
  await(1);
  usleep(100000);
  for (int i = 0; i < 60; i++) check_filled(receive(here), (char)i);
  CHECK_EQ(wait_for(peer), 0);
}

CASE(segment_larger_than_memory_is_refused_at_the_call) {
  th_shared_pool *pool = new_pool(0, 0);
  th_storage *storage = NULL;
  int descriptors = open_descriptors();
  CHECK_FAILS(th_shared_storage_new(TH_DTYPE_BYTE, 1L << 45, &storage), TH_ERR_NO_SPACE,
              "No space for 35184372088832 bytes");
  CHECK_FAILS(th_shared_pool_storage_new(pool, TH_DTYPE_BYTE, 1L << 45, &storage), TH_ERR_NO_SPACE,
              "No space");
  CHECK_STATUS(th_shared_storage_new(TH_DTYPE_FLOAT, (1L << 62) + 4, &storage), TH_ERR_OVERFLOW);
  set_limit(RLIMIT_FSIZE, MIB);
  CHECK_FAILS(th_shared_storage_new(TH_DTYPE_BYTE, 2 * MIB, &storage), TH_ERR_NO_SPACE, "EFBIG");
  CHECK(storage == NULL && open_descriptors() == descriptors);
}

/* Stands in for the files of a control group and of a machine, so the usage never changes. */
static void enter_container(long free_swap) {
  mount_small("/sys/fs/cgroup", MIB);
  CHECK(chdir("/sys/fs/cgroup") == 0 && mkdir("memory", 0700) == 0);
  write_text("meminfo", "MemAvailable: %ld kB\nSwapFree: %ld kB\n", 8 * GIB >> 10, free_swap >> 10);
  if (mount("meminfo", "/proc/meminfo", "none", MS_BIND, NULL))
    skip("cannot stand in for /proc/meminfo: %s", strerror(errno));
}

CASE(segment_that_would_pass_a_container_limit_is_refused) {
  th_shared_pool *pool = new_pool(0, 0);
  th_storage *storage;
  enter_container(0);
  const char *versions[][3] = {{"memory.max", "memory.stat", ""},
                               {"memory/memory.limit_in_bytes", "memory/memory.stat", "total_"}};
  for (int v = 0; v < 2; v++) {
    const char *limit = versions[v][0], *usage = versions[v][1], *prefix = versions[v][2];
    write_text(limit, "%ld\n", GIB);
    write_text(usage, "%s %ld\nfile %ld\n%sshmem %ld\n", v ? "total_rss" : "anon", 460 * MIB, GIB,
               prefix, 500 * MIB);
    CHECK_FAILS(th_shared_storage_new(TH_DTYPE_BYTE, 64 * MIB, &storage), TH_ERR_NO_SPACE,
                "ENOSPC");
    CHECK_OK(th_shared_storage_new(TH_DTYPE_BYTE, 32 * MIB, &storage));
    write_text(limit, "%ld\n", 970 * MIB);
    int made = 0;
    while (made < 100 && th_shared_pool_storage_new(pool, TH_DTYPE_BYTE, MIB, &storage) == TH_OK)
      made++;
    CHECK_AT_MOST(made, 16);
    CHECK_MESSAGE("No space");
    write_text(limit, "max\n");
    CHECK_OK(th_shared_storage_new(TH_DTYPE_BYTE, 64 * MIB, &storage));
  }
}

CASE(segment_counts_only_the_swap_that_its_container_may_use) {
  th_storage *storage;
  enter_container(8 * GIB);
  const char *versions[][2] = {
      {"memory.max", "memory.swap.max"},
      {"memory/memory.limit_in_bytes", "memory/memory.memsw.limit_in_bytes"}};
  write_text("memory.swap.current", "%ld\n", 100 * MIB);
  write_text("memory/memory.stat", "total_swap %ld\n", 100 * MIB);
  for (int v = 0; v < 2; v++) {
    write_text(versions[v][0], "%ld\n", 20 * MIB);
    CHECK_OK(th_shared_storage_new(TH_DTYPE_BYTE, 40 * MIB, &storage));
    write_text(versions[v][1], "%ld\n", 130 * MIB);
    CHECK_FAILS(th_shared_storage_new(TH_DTYPE_BYTE, 40 * MIB, &storage), TH_ERR_NO_SPACE,
                "ENOSPC");
    CHECK(unlink(versions[v][0]) == 0 && unlink(versions[v][1]) == 0);
  }
}

CASE(segment_bad_arguments) {
  th_tensor *tensor = filled(NULL, 8, 0), *none = NULL;
  th_storage *plain;
  int ends[2];
  CHECK(pipe(ends) == 0);
  connect_ends(SOCK_STREAM | SOCK_NONBLOCK);
  CHECK_FAILS(th_shared_send(-1, tensor), TH_ERR_SYSTEM, "EBADF");
  CHECK_FAILS(th_shared_send(ends[1], tensor), TH_ERR_SYSTEM, "ENOTSOCK");
  CHECK_FAILS(th_shared_receive(ends[0], 0, &none), TH_ERR_SYSTEM, "ENOTSOCK");
  CHECK_FAILS(th_shared_receive(there, 0, &none), TH_ERR_BUSY, "EAGAIN");
  CHECK_STATUS(th_shared_receive(there, 2, &none), TH_ERR_INVALID);
  CHECK_STATUS(th_shared_receive(there, 0, NULL), TH_ERR_INVALID);
  CHECK_STATUS(th_shared_send(here, NULL), TH_ERR_BAD_HANDLE);
  CHECK_OK(th_storage_new(TH_DTYPE_BYTE, 8, TH_MEMORY_HOST, &plain));
  CHECK_FAILS(th_shared_send(here, tensor_over(plain)), TH_ERR_UNSUPPORTED, "not in shared memory");
  CHECK_FAILS(th_map_flush(plain, 0, 0), TH_ERR_UNSUPPORTED, "not a mapped file");
  CHECK(none == NULL);
}
