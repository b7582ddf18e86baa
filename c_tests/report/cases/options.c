#include "report.h"

static const char *option(const char *name) {
  static char value[4096];
  size_t length;
  CHECK_OK(th_option_get(name, value, sizeof value, &length));
  CHECK_EQ(length, strlen(value));
  return value;
}

CASE(options_take_effect_when_set_by_name) {
  CHECK_OK(th_option_set("limit", " 0.5 mb"));
  CHECK_TEXT(option("THALLOC_LIMIT"), "524288");
  CHECK(!th_alloc(MIB));
  CHECK_OK(th_option_set("THALLOC_LIMIT", "0"));
  CHECK_OK(th_option_set("cache", "64M"));
  th_free(th_alloc(MIB));
  CHECK_AT_LEAST(th_cached_bytes(), MIB);
  CHECK_OK(th_option_set("Cache", "0"));
  CHECK_EQ(th_cached_bytes(), 0);
}

CASE(options_take_a_word_for_no_limit) {
  const char *words[] = {"none", "Unlimited", "off"};
  for (int i = 0; i < 3; i++) {
    CHECK_OK(th_option_set("limit", "1M"));
    CHECK_OK(th_option_set("limit", words[i]));
    CHECK_TEXT(option("limit"), "0");
  }
}

CASE(options_read_a_file_name_as_typed) {
  CHECK(!chdir(case_directory));
  const char *typed[][2] = {{" 'my trace' ", "my trace"}, {"on", "thalloc.trace"}, {"caf\xe9", "caf\xe9"}};
  for (int i = 0; i < 3; i++) {
    CHECK_OK(th_option_set("trace", typed[i][0]));
    CHECK(!access(typed[i][1], F_OK));
  }
  CHECK_OK(th_option_set("trace", "0"));
  CHECK_TEXT(option("trace"), "");
}

CASE(options_refuse_bad_input_and_stay) {
  CHECK_OK(th_option_set("cache", "1G"));
  CHECK_FAILS(th_option_set("cache", "1,5G"), TH_ERR_INVALID, "\"1,5G\" is not a size");
  CHECK_FAILS(th_option_set("cahce", "1"), TH_ERR_INVALID, "did you mean THALLOC_CACHE?");
  CHECK_FAILS(th_option_set("cache", NULL), TH_ERR_INVALID, "NULL");
  CHECK_FAILS(th_option_get(NULL, NULL, 0, NULL), TH_ERR_INVALID, "NULL");
  CHECK_FAILS(th_option_set("trace", case_directory), TH_ERR_SYSTEM, "EISDIR");
  CHECK_TEXT(option("cache"), "1073741824");
  CHECK_TEXT(option("trace"), "");
}

CASE(options_all_read_back_what_they_show) {
  size_t count = 0;
  for (const char *name; (name = th_option_name(count)); count++) {
    char *value = strdup(option(name));
    if (strcmp(name, "THALLOC_MARK")) CHECK_OK(th_option_set(name, value));
    CHECK_TEXT(option(name), value);
    free(value);
  }
  CHECK_AT_LEAST(count, 14);
}

CASE(options_in_the_environment_are_read_as_typed) {
  capture_stderr();
  WITH_ENV("THALLOC_CACHE=\"512 MiB\"\r", "THALLOC_CUDA_VMM=Off", "THALLOC_STATS=maybe", "THALLOC_LIMT=1G");
  CHECK_TEXT(option("cache"), "536870912");
  CHECK_TEXT(option("cuda-vmm"), "0");
  CHECK_TEXT(captured_stderr(),
             "thalloc: THALLOC_STATS=\"maybe\" is not 1, 0 or json; using the default\n"
             "thalloc: THALLOC_LIMT is not an option, and is ignored; did you mean THALLOC_LIMIT?\n");
}
