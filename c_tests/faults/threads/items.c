/* The things that the stress test's threads make, share, resize and free. */
#include "stress.h"

th_pool *shared_pools[2];
atomic_long refusals;

/* Raised after an allocation and lowered before a free, so never above the live bytes. */
static atomic_long in_items;
static _Thread_local uint64_t random_state;

void seed_thread(uint64_t seed) { random_state = seed; }

uint64_t random_below(uint64_t bound) {
  uint64_t mixed = random_state += 0x9e3779b97f4a7c15u;
  mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93u;
  mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93u;
  return (mixed ^ mixed >> 32) % bound;
}

/* Mostly a few small classes, so that bins fill and spill; now and then a large block. */
size_t random_size(void) {
  uint64_t dice = random_below(1000);
  return 1 + random_below(dice < 700 ? 128 : dice < 930 ? 6000 : dice < 996 ? 70000 : 3 * MIB);
}

bool granted(th_status status) {
  if (status == TH_OK) return true;
  CHECK_STATUS(status, TH_ERR_NO_MEMORY);
  refusals++;
  return false;
}

void on_legacy_error(const char *message, void *unused) {
  (void)unused;
  CHECK_CONTAINS(message, "not enough memory");
  refusals++;
}

void write_pattern(void *data, size_t bytes, uint64_t pattern) {
  for (size_t i = 0; i < bytes / 8; i++) ((uint64_t *)data)[i] = pattern + i;
  memset((char *)data + bytes / 8 * 8, (uint8_t)pattern, bytes % 8);
}

void check_pattern(const void *data, size_t bytes, uint64_t pattern) {
  uint64_t wrong = 0;
  for (size_t i = 0; i < bytes / 8; i++) wrong |= ((const uint64_t *)data)[i] ^ (pattern + i);
  for (size_t i = bytes / 8 * 8; i < bytes; i++) wrong |= ((const uint8_t *)data)[i] ^ (uint8_t)pattern;
  if (wrong) fail("the %zu bytes at %p were overwritten", bytes, data);
}

long bytes_in_items(void) { return in_items; }

static void *data_of(const Item *item) {
  switch (item->kind) {
  case BLOCK: return item->object;
  case LEGACY_TENSOR: return THByteTensor_data(item->object);
  case STORAGE: return th_storage_data(item->object);
  case BUFFER: return th_buffer_data(item->object);
  default: return th_tensor_data(item->object);
  }
}

static void fill(Item *item, size_t bytes) {
  long total = in_items += (long)bytes;
  CHECK_AT_MOST(total, LIMIT);
  item->contents->bytes = bytes;
  item->contents->pattern = random_below(UINT64_MAX);
  write_pattern(data_of(item), bytes, item->contents->pattern);
}

static Item *boxed(Item item) {
  Item *box = malloc(sizeof *box);
  CHECK(box);
  item.contents->users++;
  *box = item;
  return box;
}

static void *new_block(size_t bytes) {
  uint64_t dice = random_below(16);
  size_t alignment = dice == 0 ? (size_t)16 << random_below(9) : bytes > 5120 ? 64 : 8;
  char *block = dice == 0 ? th_alloc_aligned(bytes, alignment)
              : dice == 1 ? th_alloc_zeroed(bytes)
              : dice == 2 ? THAlloc((ptrdiff_t)bytes)
                          : th_alloc(bytes);
  refusals += !block;
  CHECK_EQ((uintptr_t)block % alignment, 0);
  if (block && dice == 1) CHECK(!block[0] && !memcmp(block, block + 1, bytes - 1));
  return block;
}

static th_tensor *new_tensor(int64_t bytes) {
  th_tensor *tensor;
  return granted(th_tensor_new(TH_DTYPE_BYTE, 1, &bytes, TH_MEMORY_HOST, &tensor)) ? tensor : NULL;
}

static th_storage *new_storage(int64_t bytes) {
  th_storage *storage;
  return granted(th_storage_new(TH_DTYPE_BYTE, bytes, TH_MEMORY_HOST, &storage)) ? storage : NULL;
}

static th_tensor *acquire(th_pool *pool, int64_t bytes) {
  th_tensor *tensor;
  return granted(th_pool_acquire(pool, TH_DTYPE_BYTE, 1, &bytes, &tensor)) ? tensor : NULL;
}

/* A view, which may outlive the pool and go back to it from any thread. */
static th_tensor *view_from(th_pool *pool, int64_t bytes) {
  th_tensor *tensor = acquire(pool, bytes), *view;
  if (!tensor) return NULL;
  bool viewed = granted(th_tensor_view(tensor, &view));
  CHECK_OK(th_pool_release(pool, tensor));
  return viewed ? view : NULL;
}

static th_buffer *new_buffer(size_t bytes) {
  th_buffer *buffer;
  if (!granted(th_buffer_new(TH_MEMORY_HOST, 0, &buffer))) return NULL;
  if (granted(th_buffer_resize(buffer, bytes))) return buffer;
  CHECK_OK(th_buffer_destroy(buffer));
  return NULL;
}

static Item in_new_scope(th_tensor *tensor) {
  th_scope *outer, *inner;
  if (!tensor) return (Item){0};
  CHECK_OK(th_scope_new(NULL, &outer));
  CHECK_OK(th_scope_new(outer, &inner));
  CHECK_OK(th_scope_add(inner, tensor));
  if (random_below(2)) CHECK_OK(th_scope_promote(inner, tensor));
  return (Item){.kind = SCOPE, .object = tensor, .owner = outer};
}

static Item allocate(size_t bytes, th_pool *own_pool) {
  int64_t count = (int64_t)bytes;
  th_pool *pool = shared_pools[random_below(COUNT_OF(shared_pools))];
  switch (random_below(14)) {
  case 0:
  case 1: return (Item){.kind = LEGACY_TENSOR, .object = THByteTensor_newWithSize1d(count)};
  case 2: return (Item){.kind = TENSOR, .object = new_tensor(count)};
  case 3: return (Item){.kind = TENSOR, .object = view_from(own_pool, count)};
  case 4: return (Item){.kind = STORAGE, .object = new_storage(count)};
  case 5: return (Item){.kind = POOL_TENSOR, .object = acquire(pool, count), .owner = pool};
  case 6: return (Item){.kind = BUFFER, .object = new_buffer(bytes)};
  case 7: return in_new_scope(new_tensor(count));
  default: return (Item){.kind = BLOCK, .object = new_block(bytes)};
  }
}

Item *new_item(th_pool *own_pool) {
  size_t bytes = random_size();
  Item item = allocate(bytes, own_pool);
  if (!item.object) return NULL;
  CHECK((item.contents = calloc(1, sizeof *item.contents)));
  fill(&item, bytes);
  return boxed(item);
}

static Item share_legacy(THByteTensor *tensor) {
  th_tensor *handle;
  switch (random_below(3)) {
  case 0: THByteTensor_retain(tensor); return (Item){.kind = LEGACY_TENSOR, .object = tensor};
  case 1: return (Item){.kind = LEGACY_TENSOR, .object = THByteTensor_newWithTensor(tensor)};
  }
  if (!granted(th_tensor_from_legacy(TH_DTYPE_BYTE, tensor, &handle))) return (Item){0};
  return (Item){.kind = TENSOR, .object = handle};
}

static Item share_tensor(const th_tensor *tensor) {
  th_tensor *view;
  th_storage *storage;
  if (random_below(4) == 0)
    return (Item){.kind = STORAGE, .object = granted(th_tensor_storage(tensor, &storage)) ? storage : NULL};
  th_status status = (random_below(2) ? th_tensor_retain : th_tensor_view)(tensor, &view);
  return (Item){.kind = TENSOR, .object = granted(status) ? view : NULL};
}

Item *share_item(const Item *item) {
  Item twin = {0};
  th_storage *storage;
  switch (item->kind) {
  case BLOCK:
  case BUFFER: break;
  case LEGACY_TENSOR: twin = share_legacy(item->object); break;
  case STORAGE:
    if (granted(th_storage_retain(item->object, &storage)))
      twin = (Item){.kind = STORAGE, .object = storage};
    break;
  default: twin = share_tensor(item->object);
  }
  twin.contents = item->contents;
  return twin.object ? boxed(twin) : NULL;
}

static bool reallocate(Item *item, size_t bytes) {
  if (item->kind == BUFFER) return granted(th_buffer_resize(item->object, bytes));
  void *block = th_realloc(item->object, bytes);
  if (block) item->object = block;
  return block;
}

void resize_item(Item *item) {
  if (item->kind != BLOCK && item->kind != BUFFER) return;
  size_t old = item->contents->bytes, bytes = random_size();
  in_items -= (long)old;
  if (!reallocate(item, bytes)) bytes = old;
  check_pattern(data_of(item), bytes < old ? bytes / 8 * 8 : old, item->contents->pattern);
  fill(item, bytes);
}

static void release(const Item *item) {
  switch (item->kind) {
  case BLOCK: th_free(item->object); return;
  case LEGACY_TENSOR: THByteTensor_free(item->object); return;
  case BUFFER: CHECK_OK(th_buffer_destroy(item->object)); return;
  case STORAGE: CHECK_OK(th_storage_release(item->object)); return;
  case TENSOR: CHECK_OK(th_tensor_release(item->object)); break;
  case POOL_TENSOR: CHECK_OK(th_pool_release(item->owner, item->object)); break;
  case SCOPE: CHECK_OK(th_scope_close(item->owner)); break;
  }
  /* Another thread may have the handle's slot by now. */
  if (random_below(8) == 0) CHECK_STATUS(th_tensor_release(item->object), TH_ERR_BAD_HANDLE);
}

void free_item(Item *item) {
  if (!item) return;
  Contents *contents = item->contents;
  check_pattern(data_of(item), contents->bytes, contents->pattern);
  if (--contents->users == 0) {
    in_items -= (long)contents->bytes;
    free(contents);
  }
  release(item);
  free(item);
}
