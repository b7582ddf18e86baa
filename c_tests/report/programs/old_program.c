/* Knows nothing of thalloc. */
void *THAlloc(long bytes);

static __attribute__((noinline)) void grow_history(void) { *(volatile char *)THAlloc(1 << 20) = 1; }

int main(void) {
  for (volatile int i = 0; i < 20; i++) grow_history();
  return 0;
}
