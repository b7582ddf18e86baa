/* What the cases share. */
#ifndef REPORT_H
#define REPORT_H

#include "harness.h"

#include <TH/TH.h>
#include <thalloc.h>

th_stats heap_stats(void);
th_stats stats_of(th_stats_source source, const char *name); /* fails the case if there is none */
int occurrences(const char *text, const char *part);

#endif
