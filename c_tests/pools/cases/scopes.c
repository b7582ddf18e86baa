#include "pools.h"

#include <pthread.h>
#include <setjmp.h>

static char order[64];
static jmp_buf escape;

static void note(void *letter) { strcat(order, letter); }

static void note_and_jump(void *letter) { note(letter), longjmp(escape, 1); }

static void defer_note(th_scope *scope, const char *letter) {
  CHECK_OK(th_scope_defer(scope, note, (void *)letter));
}

/* One of each kind, with 1,000 + 2,000 + 1,024 + 3,000 + 512 bytes. */
static void fill_with_a_network(th_scope *scope) {
  th_storage *storage;
  th_buffer *buffer;
  th_sparse *sparse;
  th_pool *pool = POOL();
  acquire(pool, 1024);
  CHECK_OK(th_storage_new(TH_DTYPE_SHORT, 1000, TH_MEMORY_HOST, &storage));
  CHECK_OK(th_sparse_new(TH_DTYPE_FLOAT, 2, SIZES(5, 5), TH_MEMORY_HOST, &sparse));
  CHECK_OK(th_buffer_new(TH_MEMORY_HOST, 0, &buffer));
  CHECK_OK(th_buffer_resize(buffer, 3000));
  void *handles[] = {new_tensor(1000), storage, sparse, pool, buffer, new_scratch(512)};
  for (size_t i = 0; i < COUNT_OF(handles); i++) CHECK_OK(th_scope_add(scope, handles[i]));
}

CASE(ten_thousand_rounds_leave_the_live_count_where_it_began) {
  size_t before = th_heap_bytes();
  for (int round = 0; round < shrunk(10000); round++) {
    th_scope *scope = open_scope(0);
    fill_with_a_network(scope);
    CHECK_AT_LEAST(th_heap_bytes(), before + 7536);
    CHECK_OK(th_scope_close(scope));
    CHECK_EQ(th_heap_bytes(), before);
  }
}

static void expect_one_tensor(void *scope) { CHECK_EQ(scope_stats(scope).tensors, 1), note("!"); }

CASE(scope_statistics_can_be_read_until_it_closes) {
  th_scope *scope = open_scope(0);
  CHECK_OK(th_scope_add(scope, new_tensor(1)));
  CHECK_OK(th_scope_defer(scope, expect_one_tensor, scope));
  fill_with_a_network(scope);
  open_scope(0);
  th_scope_stats stats = scope_stats(scope);
  CHECK(stats.tensors == 3 && stats.storages == 1 && stats.pools == 1 && stats.buffers == 1);
  CHECK(stats.scratchpads == 1 && stats.cleanups == 1 && stats.scopes == 1);
  CHECK_EQ(stats.bytes, 7537);
  CHECK_OK(th_scope_close(scope));
  CHECK_TEXT(order, "!");
  CHECK_STATUS(th_scope_get_stats(scope, &stats), TH_ERR_BAD_HANDLE);
}

CASE(scope_closed_out_of_order_closes_the_inner_ones_first) {
  th_scope *outer = open_scope(0);
  defer_note(outer, "a");
  th_scope *inner = open_scope(0);
  defer_note(inner, "b"), defer_note(outer, "c"), defer_note(inner, "d");
  CHECK(th_scope_current() == inner);
  CHECK_OK(th_scope_close(outer));
  CHECK_TEXT(order, "dbca");
  CHECK(!th_scope_current());
  th_scope *next = open_scope(0);
  CHECK_STATUS(th_scope_close(inner), TH_ERR_BAD_HANDLE);
  CHECK_STATUS(th_scope_close(outer), TH_ERR_BAD_HANDLE);
  CHECK(th_scope_current() == next);
}

CASE(scope_gives_objects_to_its_parent_or_its_caller) {
  th_scope *outer = open_scope(0), *inner = open_scope(0);
  th_tensor *promoted = new_tensor(1), *removed = new_tensor(2);
  CHECK_OK(th_scope_add(inner, promoted));
  CHECK_OK(th_scope_add(inner, removed));
  CHECK_FAILS(th_scope_add(outer, removed), TH_ERR_BUSY, "already");
  CHECK_FAILS(th_scope_remove(outer, removed), TH_ERR_BAD_HANDLE, "does not hold");
  CHECK_OK(th_scope_promote(inner, promoted));
  CHECK_FAILS(th_scope_promote(outer, promoted), TH_ERR_INVALID, "no parent");
  CHECK_OK(th_scope_remove(inner, removed));
  CHECK_OK(th_scope_close(inner));
  CHECK_EQ(th_tensor_count(promoted), 1);
  CHECK_OK(th_scope_close(outer));
  CHECK_STALE(promoted);
  CHECK_OK(th_tensor_release(removed));
}

CASE(scope_passes_over_a_handle_that_was_released_by_hand) {
  th_scope *scope = open_scope(0), *made;
  th_tensor *tensor = new_tensor(1);
  CHECK_OK(th_scope_add(scope, tensor));
  CHECK_OK(th_tensor_release(tensor));
  th_tensor *successor = new_tensor(1);
  CHECK_STATUS(th_scope_add(scope, tensor), TH_ERR_BAD_HANDLE);
  CHECK_STATUS(th_scope_add(scope, NULL), TH_ERR_BAD_HANDLE);
  CHECK_STATUS(th_scope_add(scope, scope), TH_ERR_UNSUPPORTED);
  CHECK_STATUS(th_scope_open(2, &made), TH_ERR_INVALID);
  CHECK_STATUS(th_scope_defer(scope, NULL, NULL), TH_ERR_INVALID);
  CHECK_OK(th_scope_close(scope));
  CHECK_MESSAGE("cleanup is NULL"); /* the error that is being cleaned up after */
  CHECK_OK(th_tensor_release(successor));
}

static void add_more(void *scope) { defer_note(scope, "x"), defer_note(open_scope(0), "y"); }

static void close_scope(void *scope) { CHECK_OK(th_scope_close(scope)); }

CASE(scope_cleanups_may_add_to_it_and_close_it_or_its_parent) {
  th_scope *outer = open_scope(0), *inner = open_scope(0);
  defer_note(outer, "a"), defer_note(inner, "b");
  CHECK_OK(th_scope_defer(inner, close_scope, outer));
  CHECK_OK(th_scope_defer(inner, add_more, inner));
  CHECK_OK(th_scope_close(inner));
  CHECK_TEXT(order, "yxba");
  CHECK(!th_scope_current());
}

CASE(scope_carries_on_after_a_cleanup_jumps_out) {
  static th_scope *scope;
  scope = open_scope(0);
  defer_note(scope, "a");
  CHECK_OK(th_scope_defer(scope, note_and_jump, "b"));
  CHECK_OK(th_scope_defer(open_scope(0), note_and_jump, "c"));
  setjmp(escape);
  CHECK_OK(th_scope_close(scope));
  CHECK_TEXT(order, "cba");
}

static void count_down(void *left) { --*(long *)left; }

CASE(scope_chain_of_a_million_needs_no_stack) {
  long left = shrunk(1000000);
  th_scope *outermost = open_scope(0);
  for (long depth = left; depth > 0; depth--)
    CHECK_OK(th_scope_defer(open_scope(0), count_down, &left));
  CHECK_OK(th_scope_close(outermost));
  CHECK_EQ(left, 0);
}

static void *close_both_and_leave_one_open(void *scopes) {
  CHECK_FAILS(th_scope_close(((th_scope **)scopes)[0]), TH_ERR_BAD_HANDLE, "another thread");
  CHECK_OK(th_scope_close(((th_scope **)scopes)[1]));
  defer_note(open_scope(0), "b");
  pthread_exit(NULL);
}

CASE(scope_belongs_to_a_thread_only_if_it_was_opened) {
  th_scope *scopes[2] = {open_scope(0)};
  CHECK_OK(th_scope_new(scopes[0], &scopes[1]));
  defer_note(scopes[1], "a");
  run_threads(1, close_both_and_leave_one_open, scopes);
  CHECK_TEXT(order, "ab");
  CHECK_OK(th_scope_close(scopes[0]));
}

/* The model: for each scope its parent, and for each cleanup its scope and when it got there. */
enum { MOST = 600, CLOSED = -2 };
static struct { th_scope *handle; int parent; } scopes[MOST];
static struct { int scope, since; } items[MOST];
static int scope_count, item_count;
static void *ran[MOST], **ran_end, **checked;

static void record(void *item) { *ran_end++ = item; }

static void expect_closing(int scope) {
  for (int child = scope_count - 1; child > scope; child--)
    if (scopes[child].parent == scope) expect_closing(child);
  for (;;) {
    int newest = -1;
    for (int i = 0; i < item_count; i++)
      if (items[i].scope == scope && (newest < 0 || items[i].since > items[newest].since))
        newest = i;
    if (newest < 0) break;
    CHECK(checked < ran_end && *checked++ == &items[newest]);
    items[newest].scope = CLOSED;
  }
  scopes[scope].parent = CLOSED;
}

static void step(uint64_t *seed, int now) {
  int scope = random_below(seed, scope_count), choice = random_below(seed, 20);
  int item = random_below(seed, item_count + 1);
  int owner = item < item_count ? items[item].scope : CLOSED;
  th_scope *handle = scopes[scope].handle;
  if (scopes[scope].parent == CLOSED) {
    CHECK_STATUS(th_scope_defer(handle, record, NULL), TH_ERR_BAD_HANDLE);
  } else if (choice < 4) {
    CHECK_OK(th_scope_new(handle, &scopes[scope_count].handle));
    scopes[scope_count++].parent = scope;
  } else if (choice == 4 && scope > 0) {
    CHECK_OK(th_scope_close(handle));
    expect_closing(scope);
  } else if (choice < 10 && owner > 0) {
    CHECK_OK(th_scope_promote_pointer(scopes[owner].handle, &items[item]));
    items[item].scope = scopes[owner].parent, items[item].since = now;
  } else if (choice == 10 && owner >= 0) {
    CHECK_OK(th_scope_remove_pointer(scopes[owner].handle, &items[item]));
    items[item].scope = CLOSED;
  } else {
    CHECK_OK(th_scope_defer(handle, record, &items[item_count]));
    items[item_count].scope = scope, items[item_count++].since = now;
  }
}

CASE(scope_follows_its_model) {
  for (uint64_t run = 0; run < (uint64_t)shrunk(200); run++) {
    uint64_t seed = run;
    scope_count = 1, item_count = 0, checked = ran_end = ran;
    scopes[0].handle = open_scope(0), scopes[0].parent = -1;
    for (int now = 1; now < MOST; now++) step(&seed, now), CHECK(checked == ran_end);
    CHECK_OK(th_scope_close(scopes[0].handle));
    expect_closing(0);
    CHECK(checked == ran_end);
  }
}
