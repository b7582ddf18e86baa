#if !defined(THALLOC_NO_INLINE) && !defined(th_scratch_take)

#ifdef __cplusplus
extern "C" {
#endif

/* For th_scratch_take alone: the free range of a scratchpad, at the hash of its handle. */
typedef struct th_scratch_head {
  const struct th_scratch *owner;
  uintptr_t next, end, unused[5];
} th_scratch_head;

extern th_scratch_head th_scratch_heads[256];

static inline void *th_scratch_take_inline(struct th_scratch *scratch, size_t bytes,
                                           size_t alignment) {
  th_scratch_head *head = &th_scratch_heads[(uintptr_t)scratch * 0x9e3779b97f4a7c15u >> 56];
  size_t mask = (alignment ? alignment : TH_DEFAULT_ALIGNMENT) - 1;
  if (head->owner == scratch && mask < 256 && !(mask & (mask + 1))) {
    uintptr_t start = (head->next + mask) & ~mask; /* not past end, a multiple of 256 */
    if (bytes - 1 < head->end - start) {
      head->next = start + bytes;
      return (void *)start;
    }
  }
  return th_scratch_take(scratch, bytes, alignment);
}

#define th_scratch_take(...) th_scratch_take_inline(__VA_ARGS__)

#ifdef __cplusplus
}
#endif

#endif
