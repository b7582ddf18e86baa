/* The part of the legacy TH ABI that the workloads call, resolved from a library given by path. */
#ifndef BENCH_ABI_H
#define BENCH_ABI_H

#include <stddef.h>

typedef struct Tensor Tensor;

/* Looks up `name` in the library under test; exits if it is missing. */
void *symbol(const char *name);

/* Declares a local function pointer `var` bound to the exported function `name`. */
#define BIND(var, name, ret, ...) ret (*var)(__VA_ARGS__) = (ret(*)(__VA_ARGS__))symbol(name)

/* Starts the clock: a workload calls it once its set-up is done. */
void start_clock(void);

/* Writes one byte to every page, as a caller that fills its buffer would. */
void touch(char *block, size_t from, size_t to);

/* Runs a workload on two threads at once, and returns the operations of both. */
long on_two_threads(long (*workload)(void));

/* Where a workload's random numbers start: BENCH_SEED, or 1. */
extern unsigned long first_seed;

/* Prints the version of the process's malloc. */
void print_malloc_version(void);

/* A workload returns the number of operations that it timed. */
typedef struct {
  const char *name;
  long (*run)(void);
} Workload;

extern const Workload heap_workloads[], tensor_workloads[];

long replay_trace(const char *path);

#endif
