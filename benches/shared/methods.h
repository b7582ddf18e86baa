/* The ways to hand a tensor to another process. */
#ifndef METHODS_H
#define METHODS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  const char *name;
  size_t bytes;
  bool in_full; /* every word is written and read, rather than the first and the last */
  int burst;    /* the sender waits for an answer after this many tensors */
  int bursts;
  bool one_core; /* leaves out the time that an idle core takes to wake */
} Workload;

/* `start` and `stop` run in the sender, before the receiver is forked and after it has ended. */
typedef struct {
  const char *name;
  bool (*start)(const Workload *workload); /* false if the method is not available */
  void (*send)(const Workload *workload, uint64_t number);
  void (*receive)(const Workload *workload, uint64_t number);
  void (*stop)(void);
} Method;

extern const Method pool_method, pipe_method, legacy_method, libth_method;
extern int ends[2]; /* of the channel: the receiver's, then the sender's */

_Noreturn void die(const char *what);
void move_bytes(int fd, void *data, size_t bytes, bool writes);

#endif
