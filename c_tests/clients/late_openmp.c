/* Under Lua, OpenMP arrives after a preloaded libthalloc, and outside the global scope. */
#include "harness.h"

#include <TH/TH.h>

#include <dlfcn.h>

CASE(openmp_is_not_needed) {
  THSetNumThreads(3);
  CHECK_AT_LEAST(THGetNumThreads(), 1);
  CHECK(!dlopen("libgomp.so.1", RTLD_NOW | RTLD_NOLOAD));
}

CASE(openmp_loaded_later_and_locally_is_reached) {
  THGetNumThreads(); /* finding no runtime now must not be remembered */
  void *library = dlopen(TEAM_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  CHECK(library);
  int (*team_size)(void) = (int (*)(void))dlsym(library, "team_size");
  for (int wanted = 3; wanted <= 5; wanted += 2) {
    THSetNumThreads(wanted);
    CHECK_EQ(team_size(), wanted);
    CHECK_EQ(THGetNumThreads(), wanted);
  }
}
