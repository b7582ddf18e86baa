/* Formats the messages of TH's variadic functions. variadic.rs exports them. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#pragma GCC visibility push(hidden)

enum { MESSAGE_BYTES = 2048, ASSERTION_DETAIL_BYTES = 1024 };

/* Calls the argument handler if there is an argument, and otherwise the error handler. */
void thalloc_report(const char *message, const int *argument);

#define FORMAT_INTO(buffer, format) \
  do { \
    va_list values; \
    va_start(values, format); \
    if (!format || vsnprintf(buffer, sizeof buffer, format, values) < 0) buffer[0] = '\0'; \
    va_end(values); \
  } while (0)

static void report_at(char *message, const char *file, int line, const int *argument) {
  size_t length = strlen(message);
  snprintf(message + length, MESSAGE_BYTES - length, " at %s:%d", file, line);
  thalloc_report(message, argument);
}

void thalloc_error(const char *file, int line, const char *format, ...) {
  char message[MESSAGE_BYTES];
  FORMAT_INTO(message, format);
  report_at(message, file, line, NULL);
}

void thalloc_bad_argument(const char *file, int line, int zero, int argument, const char *format,
                          ...) {
  char message[MESSAGE_BYTES];
  (void)zero;
  FORMAT_INTO(message, format);
  report_at(message, file, line, &argument);
}

void thalloc_failed_assertion(const char *file, int line, const char *expression,
                              const char *format, ...) {
  char detail[ASSERTION_DETAIL_BYTES];
  FORMAT_INTO(detail, format);
  thalloc_error(file, line, "Assertion `%s' failed. %s", expression, detail);
}
