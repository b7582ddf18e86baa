#include "trap.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Thread_local Trap trap;

void (*trap_stray)(const char *message);

static void strip_location(char *message) {
  char *colon = strrchr(message, ':');
  if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")]) return;
  char *last = NULL;
  for (char *at = strstr(message, " at "); at && at < colon; at = strstr(at + 1, " at ")) last = at;
  if (last) *last = '\0';
}

void trap_raise(Raised kind, int argument, const char *message) {
  if (!trap.armed) {
    trap_stray(message);
    abort();
  }
  trap.raised = kind;
  trap.argument = argument;
  snprintf(trap.full, sizeof trap.full, "%s", message);
  strcpy(trap.message, trap.full);
  strip_location(trap.message);
  longjmp(trap.resume, 1);
}

void trap_error(const char *message, void *data) {
  (void)data;
  trap_raise(ERROR, 0, message);
}

void trap_arg_error(int argument, const char *message, void *data) {
  (void)data;
  trap_raise(ARG_ERROR, argument, message);
}
