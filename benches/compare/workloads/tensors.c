/* Workloads on tensor constructors, views and copies. */
#include "abi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *method(const char *type, const char *name) {
  char full[64];
  snprintf(full, sizeof full, "TH%sTensor_%s", type, name);
  return symbol(full);
}

/* Keeps `window` tensors alive and replaces the oldest. */
static inline __attribute__((always_inline)) long replace_tensors(unsigned long window) {
  BIND(create, "THFloatTensor_newWithSize2d", Tensor *, long, long);
  BIND(release, "THFloatTensor_free", void, Tensor *);
  Tensor **live = calloc(window, sizeof *live);
  const long steps = 3000000;
  start_clock();
  for (long i = 0; i < steps; i++) {
    release(live[i % window]);
    live[i % window] = create(8, 8 + i % 57);
  }
  return steps;
}

static long tensor(void) { return replace_tensors(64); }
static long tensor_10x(void) { return replace_tensors(640); }
static long tensor_2t(void) { return on_two_threads(tensor); }

static long view(void) {
  BIND(create, "THFloatTensor_newWithSize3d", Tensor *, long, long, long);
  BIND(select_slice, "THFloatTensor_newSelect", Tensor *, Tensor *, int, long);
  BIND(narrow, "THFloatTensor_newNarrow", Tensor *, Tensor *, int, long, long);
  BIND(release, "THFloatTensor_free", void, Tensor *);
  Tensor *base = create(64, 32, 32);
  const long steps = 2000000;
  start_clock();
  for (long i = 0; i < steps; i++) {
    Tensor *slice = select_slice(base, 0, i & 63);
    release(narrow(slice, 1, i & 15, 8));
    release(slice);
  }
  return 2 * steps;
}

/* A 3-D tensor whose bytes are all 0x3c: an ordinary finite value in every element type. */
static Tensor *filled(const char *type, size_t width, long a, long b, long c) {
  Tensor *t = ((Tensor * (*)(long, long, long)) method(type, "newWithSize3d"))(a, b, c);
  memset(((void *(*)(Tensor *))method(type, "data"))(t), 0x3c, width * a * b * c);
  return t;
}

static Tensor *swapped(const char *type, Tensor *t, int first, int second) {
  return ((Tensor * (*)(Tensor *, int, int)) method(type, "newTranspose"))(t, first, second);
}

static Tensor *matrix(const char *type, size_t width, long side) {
  Tensor *cube = filled(type, width, 1, side, side);
  return ((Tensor * (*)(Tensor *, int, long)) method(type, "newSelect"))(cube, 0, 0);
}

static long copies(const char *to_type, const char *name, Tensor *to, Tensor *from, long steps) {
  void (*copy)(Tensor *, Tensor *) = (void (*)(Tensor *, Tensor *))method(to_type, name);
  start_clock();
  for (long i = 0; i < steps; i++) copy(to, from);
  return steps;
}

/* The same bytes as `transpose`, contiguous: the limit that it is judged against. */
static long copy(void) {
  return copies("Float", "copy", matrix("Float", 4, 2048), matrix("Float", 4, 2048), 40);
}

static long transpose(void) {
  Tensor *from = swapped("Float", matrix("Float", 4, 2048), 0, 1);
  return copies("Float", "copy", matrix("Float", 4, 2048), from, 40);
}

/* An interleaved byte image (HWC) into planar floats (CHW). */
static long image(void) {
  Tensor *from = swapped("Byte", swapped("Byte", filled("Byte", 1, 480, 640, 3), 0, 2), 1, 2);
  return copies("Float", "copyByte", filled("Float", 4, 3, 480, 640), from, 300);
}

/* A feature map from channels-first to channels-last. */
static long permute(void) {
  Tensor *from = swapped("Float", swapped("Float", filled("Float", 4, 64, 112, 112), 0, 1), 1, 2);
  return copies("Float", "copy", filled("Float", 4, 112, 112, 64), from, 200);
}

static long to_half(void) {
  return copies("Half", "copyFloat", matrix("Half", 2, 512), matrix("Float", 4, 512), 500);
}

static long from_half(void) {
  return copies("Float", "copyHalf", matrix("Float", 4, 512), matrix("Half", 2, 512), 500);
}

const Workload tensor_workloads[] = {
    {"tensor", tensor}, {"view", view},       {"copy", copy},       {"transpose", transpose},
    {"image", image},   {"permute", permute}, {"to_half", to_half}, {"from_half", from_half},
    {"tensor_10x", tensor_10x}, {"tensor_2t", tensor_2t}, {0, 0},
};
