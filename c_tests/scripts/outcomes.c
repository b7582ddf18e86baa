/* One case for each way that a case can end. Most are meant to fail. */
#include "harness.h"

#include <signal.h>

static void fail_here(void) { fail("in the child"); }

CASE(passes) { CHECK_EQ(access(file_name, F_OK), -1); }
CASE(crashes) { raise(SIGKILL); }
CASE(exits_early) { exit(0); }
CASE(hangs) { pause(); }
CASE(skips) { skip("on purpose"); }
CASE(listed_by_name) { fail("must not run"); }
CASE(fails_in_a_child) { wait_for(start_child(fail_here)); }

CASE(fails_after_a_restart) {
  WITH_ENV("OUTCOME=1");
  CHECK_EQ(1 + 1, 3);
}

CASE(leaves_a_file_and_restarts) {
  WITH_ENV("OUTCOME=2");
  write_file("x", 1);
  CHECK_TEXT(getenv("OUTCOME"), "2");
}
