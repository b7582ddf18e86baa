/* TH's map allocators, beyond what the conformance kit pins. */
#include "support.h"
#include "trap.h"

#include <TH/TH.h>
#include <dlfcn.h>

enum {
  SHARED = TH_ALLOCATOR_MAPPED_SHARED,
  SHAREDMEM = TH_ALLOCATOR_MAPPED_SHAREDMEM,
  EXCLUSIVE = TH_ALLOCATOR_MAPPED_EXCLUSIVE,
  NOCREATE = TH_ALLOCATOR_MAPPED_NOCREATE,
  KEEPFD = TH_ALLOCATOR_MAPPED_KEEPFD,
  FROMFD = TH_ALLOCATOR_MAPPED_FROMFD,
  UNLINK = TH_ALLOCATOR_MAPPED_UNLINK,
};

__attribute__((constructor)) static void catch_errors(void) { install_trap(fail_on_stray_error); }

static THByteStorage *map(const char *name, long bytes, int flags) {
  return THByteStorage_newWithMapping(name, bytes, flags);
}

static THByteStorage *attach(long bytes, int flags) {
  THMapAllocatorContext *context = THMapAllocatorContext_new(shm_name, SHAREDMEM | flags);
  return THByteStorage_newWithAllocator(bytes, &THRefcountedMapAllocator, context);
}

/* What one combination of flags must do to 4 bytes of an object that has them, or is missing. */
static void check_flags(int flags, bool existed) {
  bool shares = flags & (SHARED | SHAREDMEM), from_fd = flags & FROMFD;
  bool in_shm = flags & SHAREDMEM && (from_fd || !(flags & SHARED));
  const char *name = in_shm ? shm_name : file_name;
  int fd = -1, descriptors = open_descriptors();
  if (existed) {
    fd = in_shm ? shm_open(name, O_RDWR | O_CREAT, 0600) : open(name, O_RDWR | O_CREAT, 0600);
    CHECK(write(fd, "abcd", 4) == 4);
  }
  bool creates = shares && !(flags & NOCREATE) && !from_fd;
  bool valid = (shares ? flags : flags & ~NOCREATE) != EXCLUSIVE;
  bool works = valid && (existed ? !(creates && flags & EXCLUSIVE) : creates);

  static THMapAllocatorContext *context;
  static char *data;
  TRY(context = THMapAllocatorContext_newWithFd(name, from_fd ? dup(fd) : -1, flags));
  if (valid) TRY(data = THMapAllocator.malloc(context, 4));
  if (works == !!trap.raised) fail("flags %d, existed %d: %s", flags, existed, trap.full);
  bool remains = existed;
  if (works) {
    CHECK_EQ(data[0], existed ? 'a' : 0);
    data[0] = 'X';
    CHECK_EQ(THMapAllocatorContext_fd(context) >= 0, !!(flags & KEEPFD));
    CHECK_EQ(in_shm ? shm_exists() : access(name, F_OK) == 0, !(flags & UNLINK));
    THMapAllocator.free(context, data);
    remains = !(flags & UNLINK) && (!in_shm || from_fd);
  } else if (valid) {
    THMapAllocatorContext_free(context);
  }
  if (existed) {
    char contents[8];
    CHECK(pread(fd, contents, 8, 0) == 4 && close(fd) == 0);
    CHECK(!memcmp(contents, works && shares ? "Xbcd" : "abcd", 4));
  }
  CHECK_EQ((in_shm ? shm_unlink(name) : unlink(name)) == 0, remains);
  CHECK_EQ(open_descriptors(), descriptors);
}

CASE(legacy_every_combination_of_flags) {
  for (int flags = 0; flags < 128; flags++) {
    check_flags(flags, true);
    check_flags(flags, false);
  }
}

CASE(legacy_lengthening_keeps_every_byte) {
  write_file("abcdefgh", 8);
  map(file_name, 16, SHARED);
  check_file("abcdefgh\0\0\0\0\0\0\0", 16);
}

CASE(legacy_full_dev_shm_is_an_error_and_not_a_bus_error) {
  mount_small("/dev/shm", MIB);
  int descriptors = open_descriptors();
  for (long bytes = MIB + 1; bytes < GIB; bytes *= 8) {
    CHECK_ERROR("No space", map(shm_name, bytes, SHAREDMEM | KEEPFD));
    CHECK_ERROR("ENOSPC", attach(bytes, EXCLUSIVE));
    CHECK(!shm_exists() && open_descriptors() == descriptors);
  }
  /* libTH leaves holes in the segments that it makes. */
  CHECK(ftruncate(shm_open(shm_name, O_RDWR | O_CREAT, 0600), 4 * MIB) == 0);
  CHECK_ERROR("No space", attach(2 * MIB, NOCREATE));
  CHECK(shm_unlink(shm_name) == 0);
  memset(map(shm_name, MIB, SHAREDMEM)->data, 1, MIB);
}

CASE(legacy_many_mappings_and_many_failures_with_few_descriptors) {
  set_limit(RLIMIT_NOFILE, 64);
  for (int i = 1; i <= 1000; i++) map(file_name, i, SHARED)->data[i - 1] = 1;
  int descriptors = open_descriptors();
  set_limit(RLIMIT_FSIZE, 100000);
  for (int i = 0; i < 100; i++) CHECK_ERROR("EFBIG", map(file_name, MIB, SHARED | KEEPFD | UNLINK));
  CHECK(open_descriptors() == descriptors && status_of(file_name).st_size == 1000);
}

CASE(legacy_failed_unlink_undoes_the_growth) {
  write_file("abcd", 4);
  int flags = SHARED | FROMFD | UNLINK;
  void *context = THMapAllocatorContext_newWithFd(case_directory, open(file_name, O_RDWR), flags);
  CHECK_ERROR("could not unlink file", THMapAllocator.malloc(context, 100));
  check_file("abcd", 4);
}

CASE(legacy_free_after_the_name_has_gone) {
  THByteStorage *plain = map(shm_name, 8, SHAREDMEM);
  CHECK(shm_unlink(shm_name) == 0);
  THByteStorage_free(plain);
  THByteStorage *counted = attach(8, EXCLUSIVE);
  CHECK(shm_unlink(shm_name) == 0);
  THByteStorage_free(counted);
}

CASE(legacy_empty_and_sparse_files) {
  CHECK_ERROR("$ Torch: unable to mmap memory", map(file_name, 0, SHARED));
  CHECK(access(file_name, F_OK) != 0);
  write_file("", 0);
  CHECK(truncate(file_name, shrunk(5120) * MIB) == 0);
  CHECK_EQ(map(file_name, 0, 0)->size, shrunk(5120) * MIB);
  CHECK_EQ(map(file_name, 0, SHARED)->size, shrunk(5120) * MIB);
  CHECK_AT_MOST(status_of(file_name).st_blocks * 512, MIB);
}

CASE(legacy_exclusive_leaves_the_other_segment_alone) {
  THByteStorage *first = attach(8, EXCLUSIVE);
  first->data[0] = 7;
  CHECK_ERROR("EEXIST", attach(4096, EXCLUSIVE));
  CHECK_ERROR("EEXIST", map(shm_name, 4096, SHAREDMEM | EXCLUSIVE | UNLINK));
  CHECK(shm_exists() && first->data[0] == 7 && *(int *)(first->data - 64) == 1);
  attach(8, EXCLUSIVE | NOCREATE);
  CHECK_EQ(*(int *)(first->data - 64), 2);
}

/* The segment as a libTH process leaves and finds it, with no help from the library. */
static void join_as_libth_does(void) {
  int fd = shm_open(shm_name, O_RDWR, 0);
  char *segment = mmap(NULL, 72, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  CHECK_EQ(__atomic_fetch_add((int *)segment, 1, __ATOMIC_SEQ_CST), 1);
  CHECK_EQ(segment[64]++, 7);
  reach(1);
  await(2);
  CHECK_EQ(__atomic_fetch_sub((int *)segment, 1, __ATOMIC_SEQ_CST), 2);
}

CASE(legacy_counted_segment_goes_with_its_last_process) {
  THByteStorage *first = attach(8, EXCLUSIVE);
  first->data[0] = 7;
  pid_t peer = start_child(join_as_libth_does);
  await(1);
  THByteStorage_free(first);
  THByteStorage *second = attach(8, NOCREATE);
  CHECK_EQ(second->data[0], 8);
  reach(2);
  CHECK_EQ(wait_for(peer), 0);
  THByteStorage_free(second);
  CHECK(!shm_exists());
}

static void lacks_the_allocator(const char *message, void *unused) {
  (void)unused;
  if (strstr(message, "not supported")) skip("this libTH has no reference-counted allocator");
  fail("libTH: %s", message);
}

CASE(legacy_counted_segment_is_shared_with_libth) {
  if (!getenv("TH")) skip("TH does not name a libTH.so");
  void *libth = dlopen(getenv("TH"), RTLD_NOW | RTLD_DEEPBIND);
  if (!libth) fail("%s", dlerror());
  __typeof__(THSetErrorHandler) *set_handler = dlsym(libth, "THSetErrorHandler");
  __typeof__(THMapAllocatorContext_new) *new_context = dlsym(libth, "THMapAllocatorContext_new");
  THAllocator *theirs = dlsym(libth, "THRefcountedMapAllocator");
  CHECK(theirs->malloc != THRefcountedMapAllocator.malloc);
  set_handler(lacks_the_allocator, NULL);
  for (int ours_first = 0; ours_first < 2; ours_first++) {
    THByteStorage *ours = ours_first ? attach(8, EXCLUSIVE) : NULL;
    void *context = new_context(shm_name, SHAREDMEM | (ours_first ? NOCREATE : EXCLUSIVE));
    char *data = theirs->malloc(context, 8);
    if (!ours_first) ours = attach(8, NOCREATE);
    data[7] = 7;
    CHECK_EQ(ours->data[7], 7);
    ours_first ? THByteStorage_free(ours) : theirs->free(context, data);
    CHECK(shm_exists());
    ours_first ? theirs->free(context, data) : THByteStorage_free(ours);
    CHECK(!shm_exists());
  }
}
