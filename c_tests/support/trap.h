/* Catches TH errors the way Lua does: the handlers longjmp out of the library. */
#ifndef TRAP_H
#define TRAP_H

#include <setjmp.h>
#include <stdbool.h>

/* A variable assigned inside TRY is only read when nothing was raised. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wclobbered"
#endif

typedef enum { NOTHING, ERROR, ARG_ERROR } Raised;

typedef struct {
  jmp_buf resume;
  bool armed;
  Raised raised;
  int argument;
  char full[4096];    /* as the handler received it */
  char message[4096]; /* without the trailing " at file:line" */
} Trap;

extern _Thread_local Trap trap;

/* Runs a statement; afterwards `trap` says what it raised. Does not nest. */
#define TRY(...) \
  do { \
    trap.raised = NOTHING; \
    trap.armed = true; \
    if (!setjmp(trap.resume)) { __VA_ARGS__; } \
    trap.armed = false; \
  } while (0)

/* Installs the process-wide handlers. `stray` gets errors raised outside TRY and must exit. */
#define install_trap(stray) \
  (trap_stray = (stray), THSetDefaultErrorHandler(trap_error, NULL), \
   THSetDefaultArgErrorHandler(trap_arg_error, NULL))

extern void (*trap_stray)(const char *message);
void trap_error(const char *message, void *data);
void trap_arg_error(int argument, const char *message, void *data);

/* Leaves the current TRY from a callback, without going through the library. */
_Noreturn void trap_raise(Raised kind, int argument, const char *message);

#endif
