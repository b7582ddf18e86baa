/* Random calls on a pool, against a list of buffers that is searched from end to end. */
#include "pools.h"

enum { SLOTS = 48, STEPS = 3000, THRESHOLD = 2048, MOST_BUFFERS = STEPS };

typedef struct {
  enum { GONE, POOLED, OUTSIDE } place;
  size_t capacity;
  int users;
} Buffer;

typedef struct {
  th_tensor *handle, *stale;
  Buffer *buffer;
  bool is_busy;
} Slot;

static th_pool *pool;
static th_pool_options options;
static Buffer buffers[MOST_BUFFERS], *buffers_end;
static Slot slots[SLOTS];
static size_t allocations;

#define EACH_BUFFER(buffer) for (Buffer *buffer = buffers; buffer < buffers_end; buffer++)

static bool is_idle(Buffer *buffer) { return buffer->place == POOLED && !buffer->users; }

static size_t class_of(size_t bytes) {
  size_t class = 64;
  while (class < bytes) class += class < 512 ? 64 : class < 1024 ? 128 : 256;
  return class;
}

static Buffer *add_buffer(int place, size_t capacity) {
  *buffers_end = (Buffer){place, capacity, 0};
  return buffers_end++;
}

static Buffer *predict(size_t bytes) {
  bool is_exact = options.policy == TH_POOL_BY_SHAPE, is_large = bytes > THRESHOLD;
  size_t capacity = is_exact || is_large ? bytes : class_of(bytes);
  Buffer *best = NULL, *outgrown = NULL;
  EACH_BUFFER(buffer) {
    size_t size = buffer->capacity;
    if (!is_idle(buffer) || (size > THRESHOLD) != is_large) continue;
    if (size < bytes && (!outgrown || size > outgrown->capacity)) outgrown = buffer;
    if (is_exact ? size == bytes : size >= bytes && (!best || size < best->capacity)) best = buffer;
  }
  if (best) return best;
  if (outgrown && is_large && !is_exact) outgrown->place = GONE;
  allocations++;
  return add_buffer(POOLED, capacity);
}

static int stamp_of(Buffer *buffer) { return (buffer - buffers) % 251; }

static void occupy(Slot *slot, th_tensor *handle, Buffer *buffer, bool is_busy) {
  *slot = (Slot){handle, slot->stale, buffer, is_busy};
  if (!buffer->users++) CHECK_OK(th_tensor_fill(handle, stamp_of(buffer)));
}

static void check_contents(Slot *slot) {
  th_tensor *tensor = slot->handle;
  CHECK(is_all(th_tensor_data(tensor), th_tensor_count(tensor), stamp_of(slot->buffer)));
}

static void vacate(Slot *slot) {
  Buffer *buffer = slot->buffer;
  bool is_kept = buffer->place == POOLED && !(options.flags && buffer->capacity > THRESHOLD);
  if (!--buffer->users && !is_kept) buffer->place = GONE;
  *slot = (Slot){.stale = slot->handle};
}

static void drop_idle(void) {
  EACH_BUFFER(buffer) if (is_idle(buffer)) buffer->place = GONE;
}

static void reset(bool keep) {
  CHECK_OK(th_pool_reset(pool, keep));
  for (Slot *slot = slots; slot < slots + SLOTS; slot++)
    if (slot->is_busy) vacate(slot);
  if (!keep) drop_idle();
}

static void fill_slot(Slot *slot, uint64_t *seed) {
  Slot *other = &slots[random_below(seed, SLOTS)];
  size_t choice = random_below(seed, 10), bytes = 1 + 97 * random_below(seed, 50);
  if (choice < 2 && other->handle) {
    occupy(slot, view_of(other->handle), other->buffer, false);
  } else if (choice == 2) {
    bytes = bytes > THRESHOLD ? bytes : class_of(bytes);
    occupy(slot, new_tensor(bytes), add_buffer(OUTSIDE, bytes), false);
  } else {
    occupy(slot, acquire(pool, bytes), predict(bytes), true);
  }
}

/* Detaches or adopts. A buffer that is outside and joins again keeps its capacity. */
static void change_owner(Slot *slot) {
  CHECK_OK((slot->is_busy ? th_pool_detach : th_pool_adopt)(pool, slot->handle));
  slot->is_busy = !slot->is_busy;
  slot->buffer->place = slot->is_busy ? POOLED : OUTSIDE;
}

static void step(uint64_t *seed) {
  Slot *slot = &slots[random_below(seed, SLOTS)];
  size_t choice = random_below(seed, 100);
  if (slot->stale) CHECK_STATUS(th_pool_release(pool, slot->stale), TH_ERR_BAD_HANDLE);
  if (!slot->handle) {
    fill_slot(slot, seed);
    return;
  }
  check_contents(slot);
  if (choice == 0) {
    reset(random_below(seed, 2));
  } else if (choice < 20) {
    change_owner(slot);
  } else {
    CHECK_OK(slot->is_busy && choice % 2 ? th_pool_release(pool, slot->handle)
                                         : th_tensor_release(slot->handle));
    vacate(slot);
  }
}

static void check_stats(void) {
  th_pool_stats stats = pool_stats(pool);
  size_t busy_bytes = 0, idle_bytes = 0, busy_tensors = 0;
  EACH_BUFFER(buffer) {
    if (buffer->place == POOLED) *(buffer->users ? &busy_bytes : &idle_bytes) += buffer->capacity;
  }
  for (Slot *slot = slots; slot < slots + SLOTS; slot++) busy_tensors += slot->is_busy;
  CHECK_EQ(stats.busy_tensors, busy_tensors);
  CHECK_EQ(stats.busy_bytes, busy_bytes);
  CHECK_EQ(stats.idle_bytes, idle_bytes);
  CHECK_EQ(stats.allocations, allocations);
}

CASE(pool_follows_its_model) {
  size_t before = th_heap_bytes();
  for (uint64_t run = 0; run < 40; run++) {
    uint64_t seed = run;
    options = (th_pool_options){sizeof options, run % 2, run / 2 % 2, .threshold = THRESHOLD};
    pool = new_pool(TH_MEMORY_HOST, options);
    buffers_end = buffers, allocations = 0;
    for (int i = 0; i < shrunk(STEPS); i++) step(&seed), check_stats();
    CHECK_OK(th_pool_destroy(pool));
    for (Slot *slot = slots; slot < slots + SLOTS; slot++) {
      if (slot->handle && !slot->is_busy) {
        check_contents(slot);
        CHECK_OK(th_tensor_release(slot->handle));
      }
      *slot = (Slot){0};
    }
    CHECK_EQ(th_heap_bytes(), before);
  }
}

CASE(pool_under_a_cap_refuses_only_when_it_must) {
  enum { CAP = 40000 };
  for (uint64_t run = 0; run < (uint64_t)shrunk(10); run++) {
    uint64_t seed = run;
    th_tensor *tensors[SLOTS] = {0};
    pool = POOL(.policy = run % 2, .cap = CAP, .threshold = THRESHOLD);
    for (int i = 0; i < STEPS; i++) {
      th_tensor **tensor = &tensors[random_below(&seed, SLOTS)];
      int64_t bytes = 1 + random_below(&seed, 5000), busy = pool_stats(pool).busy_bytes;
      if (*tensor) {
        CHECK_OK(th_pool_release(pool, *tensor));
        *tensor = NULL;
      } else {
        CHECK_STATUS(th_pool_acquire(pool, TH_DTYPE_BYTE, 1, &bytes, tensor),
                     busy + bytes > CAP ? TH_ERR_NO_MEMORY : TH_OK);
      }
    }
    CHECK_BETWEEN(pool_stats(pool).peak_bytes, CAP - 1000, CAP);
    CHECK_OK(th_pool_destroy(pool));
  }
}
