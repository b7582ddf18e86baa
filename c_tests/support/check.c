/* The assertions behind the CHECK macros. */
#include "harness.h"
#include "trap.h"

void check_equal(long actual, long expected, const char *what) {
  if (actual != expected) fail("%s is %ld, expected %ld", what, actual, expected);
}

void check_between(long actual, long low, long high, const char *what) {
  if (actual < low) fail("%s is %ld, expected at least %ld", what, actual, low);
  if (actual > high) fail("%s is %ld, expected at most %ld", what, actual, high);
}

void check_text(const char *actual, const char *expected) {
  if (strcmp(actual, expected)) fail("got \"%s\", expected \"%s\"", actual, expected);
}

void check_contains(const char *text, const char *part, const char *what) {
  if (!strstr(text, part)) fail("%s is \"%s\", expected \"%s\" in it", what, text, part);
}

void check_raised(int kind, int argument, const char *part, const char *call) {
  if (!trap.raised) fail("%s was accepted", call);
  if ((int)trap.raised != kind) fail("%s: wrong handler for \"%s\"", call, trap.message);
  if (kind == ARG_ERROR && trap.argument != argument)
    fail("%s blames argument %d, expected %d", call, trap.argument, argument);
  check_contains(trap.message, part, call);
}

void fail_on_stray_error(const char *message) { fail("unexpected error: %s", message); }
