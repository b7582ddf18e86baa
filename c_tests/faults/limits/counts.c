#include "tensors/fixtures.h"

CASE(limits_live_handles) {
  if (sysconf(_SC_PHYS_PAGES) * getpagesize() < 8 * GIB) skip("the table takes 2 GiB, and this machine has under 8");
  th_storage *first, *last = NULL, *next;
  long live = 1;
  CHECK_OK(th_storage_new(TH_DTYPE_BYTE, 1, TH_MEMORY_HOST, &first));
  for (; live <= 1 << 26 && th_storage_retain(first, &next) == TH_OK; live++) last = next;
  CHECK_EQ(live, 1 << 26);
  size_t before = th_heap_bytes();
  CHECK_FAILS(th_storage_new(TH_DTYPE_BYTE, 1, TH_MEMORY_HOST, &next), TH_ERR_NO_MEMORY, "handles are in use");
  CHECK_EQ(th_heap_bytes(), before);
  CHECK_OK(th_storage_release(last));
  CHECK_OK(th_storage_retain(first, &next));
}

CASE(limits_custom_devices) {
  th_device_ops ops = mock_ops(MINIMAL);
  th_memory memory;
  for (int device = 0; device < 65536; device++) CHECK_OK(th_device_register(&ops, NULL, &memory));
  CHECK_FAILS(th_device_register(&ops, NULL, &memory), TH_ERR_OUT_OF_RANGE, "65536");
}

CASE(limits_name_of_a_pool) {
  char name[65] = {0};
  th_pool *pool;
  CHECK_OK(th_pool_new(memset(name, 'a', 63), TH_MEMORY_HOST, NULL, &pool));
  CHECK_FAILS(th_pool_new(memset(name, 'a', 64), TH_MEMORY_HOST, NULL, &pool), TH_ERR_INVALID, "63");
}

static int hook_runs;

static void allocate_too_much(void *depth) {
  hook_runs++;
  CHECK_AT_MOST(++*(int *)depth, 4);
  CHECK(!th_alloc(1L << 60));
  --*(int *)depth;
}

CASE(limits_nesting_of_the_gc_hook) {
  int depth = 0;
  th_set_limit(MIB);
  th_set_gc_handler(allocate_too_much, &depth);
  CHECK(!th_alloc(2 * MIB));
  CHECK_EQ(hook_runs, 4);
}

static char last_region[2048];

static void note_region(const th_event *event, void *data) {
  (void)data;
  snprintf(last_region, sizeof last_region, "%s", event->region);
}

static const char *charged_region(void) {
  th_set_event_callback(note_region, NULL);
  th_free(th_alloc(1));
  th_set_event_callback(NULL, NULL);
  return last_region;
}

CASE(limits_nesting_of_regions) {
  CHECK_OK(th_region_push("ab"));
  for (long depth = 0; depth < 100000; depth++) CHECK_OK(th_region_push("c"));
  CHECK_EQ(strlen(charged_region()), 1000);
  for (long depth = 0; depth < 100000; depth++) CHECK_OK(th_region_pop());
  CHECK_TEXT(charged_region(), "ab");
}

CASE(limits_number_of_regions) {
  char label[16];
  for (int path = 1; path <= 65537; path++) {
    snprintf(label, sizeof label, "%d", path);
    CHECK_OK(th_region_push(label));
    if (path >= 65536) CHECK_TEXT(charged_region(), path == 65536 ? label : "");
    CHECK_OK(th_region_pop());
  }
}
