// Statistics, regions and options.
#include "fixtures.h"

static char text[4096];

TRIAL(th_region_push, HOST) {
  ATTEMPT(th_region_push, "label");
  CHECK_OK(th_region_pop());
}

TRIAL(th_region_pop, HOST) {
  CHECK_OK(th_region_push("label"));
  ATTEMPT(th_region_pop);
}

CALL(th_stats_get, HOST | ON_CUDA, 0, (storage(), sized<th_stats>()))
CALL(th_stats_text, HOST | ON_CUDA, (storage(), text), sizeof text)
CALL(th_stats_json, HOST | ON_CUDA, (storage(), text), sizeof text)
CALL(th_option_get, HOST, "cache", text, sizeof text, nullptr)
CALL(th_option_set, HOST, "huge_pages", "1")

TRIAL(th_option_set_trace, HOST) {
  ATTEMPT(th_option_set, "trace", file_name);
  CHECK_OK(th_option_set("trace", ""));
}

TRIAL(th_tensor_new_recorded, HOST) {
  CHECK_OK(th_option_set("trace", file_name));
  ATTEMPT(th_tensor_new, TH_DTYPE_FLOAT, 1, list(LARGE), memory, blank<th_tensor>());
  CHECK_OK(th_option_set("trace", ""));
}
