/* What the parts of the stress test share. */
#ifndef STRESS_H
#define STRESS_H

#include "harness.h"

#include <TH/TH.h>
#include <thalloc.h>

#include <stdatomic.h>

#define LIMIT (24 * MIB) /* the loosest that the hard limit ever is */

/* The bytes that all items of one allocation hold, and how many of those items there are. */
typedef struct {
  atomic_int users;
  size_t bytes;
  uint64_t pattern;
} Contents;

/* One reference to memory of the library's, owned by one thread at a time. */
typedef struct {
  enum { BLOCK, LEGACY_TENSOR, TENSOR, STORAGE, POOL_TENSOR, BUFFER, SCOPE } kind;
  void *object;
  void *owner; /* a tensor's pool or scope */
  Contents *contents;
} Item;

extern th_pool *shared_pools[2];
extern atomic_long refusals;

void seed_thread(uint64_t seed);
uint64_t random_below(uint64_t bound);
size_t random_size(void);

/* Whether a call worked. It may fail only for lack of memory. */
bool granted(th_status status);
void on_legacy_error(const char *message, void *unused);
void write_pattern(void *data, size_t bytes, uint64_t pattern);
void check_pattern(const void *data, size_t bytes, uint64_t pattern);

/* These give NULL when the limit refuses. */
Item *new_item(th_pool *own_pool);
Item *share_item(const Item *item);

void resize_item(Item *item);
void free_item(Item *item); /* checks its contents first; NULL is ignored */
long bytes_in_items(void);

#endif
