#include "report.h"

th_stats stats_of(th_stats_source source, const char *name) {
  th_stats stats = {.size = sizeof stats};
  for (size_t index = 0; th_stats_get(index, &stats) == TH_OK; index++)
    if (stats.source == source && !strcmp(stats.name, name)) return stats;
  fail("there are no statistics for \"%s\"", name);
}

th_stats heap_stats(void) { return stats_of(TH_STATS_HEAP, ""); }

int occurrences(const char *text, const char *part) {
  int count = 0;
  for (; (text = strstr(text, part)); text++) count++;
  return count;
}
