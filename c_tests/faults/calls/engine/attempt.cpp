// One call under the current plan, and what must hold right after it.
#include "engine.h"

#include "custom_device.h"
#include "inject.h"
#include "standin.h"

Plan plan;
Result result;
static bool is_armed, is_refused, is_unrepeatable, has_reported, hook_has_run;
static long other_callbacks;

void expect_refusal() { is_refused = true; }
void expect_no_repeat() { is_unrepeatable = true; }

bool may_abandon() { return place & ALL_THC && plan.way > REENTER && (plan.in_hook || plan.callback); }

static void limit_device(size_t bytes) {
  CHECK_OK(place & (CUSTOM | MINIMAL) ? th_device_set_limit(memory, bytes) : th_cuda_set_limit(memory, bytes));
}

static void arm() {
  switch (plan.fault) {
    case ONE_STEP:
    case ALL_STEPS: inject_fail(plan.step, plan.fault == ALL_STEPS); break;
    case DRIVER_MEMORY: standin_fail_at(plan.step, CUDA_ERROR_OUT_OF_MEMORY); break;
    case DRIVER_ERROR: standin_fail_at(plan.step, CUDA_ERROR_UNKNOWN); break;
    case DEVICE_ERROR: custom_fail_at(plan.step); break;
    case HOST_LIMIT: th_set_limit(th_heap_bytes() + (plan.step < 12 ? 24 * (plan.step - 1) + 1 : 1L << 2 * (plan.step - 7))); break;
    case DEVICE_LIMIT: limit_device(plan.step == 1 ? 1 : 0); break;
    case SOFT_LIMIT: th_set_soft_limit(plan.step == 1 ? th_heap_bytes() + 1 : 0); break;
    default: break;
  }
  is_armed = true;
}

static bool gives_back(const char *driver_call) {
  static const char *const words[] = {"Free", "Release", "Unmap", "Destroy", "Close"};
  for (const char *word : words)
    if (strstr(driver_call, word)) return true;
  return false;
}

static void disarm() {
  if (!is_armed) return;
  is_armed = false;
  switch (plan.fault) {
    case ONE_STEP:
    case ALL_STEPS: inject_fail(0, false), result.struck = inject_failed_step(); break;
    case DRIVER_MEMORY:
    case DRIVER_ERROR:
      standin_fail_at(0, CUDA_SUCCESS);
      result.struck = standin_failed_call();
      result.driver_kept = result.struck && gives_back(standin_failed_call());
      break;
    case DEVICE_ERROR: custom_fail_at(0), result.struck = custom_has_failed(); break;
    case HOST_LIMIT: th_set_limit(0), result.struck = hook_has_run && plan.step < 24; break;
    case DEVICE_LIMIT: limit_device(0), result.struck = hook_has_run && plan.step == 1; break;
    case SOFT_LIMIT: th_set_soft_limit(0), result.struck = hook_has_run && plan.step == 1; break;
    default: break;
  }
}

static bool is_handler(Callback callback) { return callback == ERROR_HANDLER || callback == ARGUMENT_HANDLER; }
static bool is_ending(Callback callback) { return callback == FREE || callback == DELETER || callback == CLEANUP; }

static bool is_chosen(Callback callback) {
  if (callback == GC_HOOK) return plan.in_hook;
  if (is_handler(callback)) return !plan.in_hook && !plan.callback;
  // A device's callbacks must return.
  return (callback != DEVICE_ALLOCATE || plan.way <= REENTER) && ++other_callbacks == plan.callback;
}

void in_callback(Callback callback) {
  if (!is_armed) return;
  result.callbacks++;
  hook_has_run |= callback == GC_HOOK;
  if (!is_chosen(callback)) return;
  result.chosen = callback;
  if (plan.way == RETURN && callback != GC_HOOK) return;
  disarm();
  if (plan.way == REENTER && !is_ending(callback)) describe_world();
  leave(plan.way);
}

static void report(Callback handler, const char *message) {
  if (!result.function || result.completed) fail("a handler got \"%s\"", message);
  CHECK(*message);
  has_reported = true;
  in_callback(handler);
}

void install_callbacks() {
  auto collect = [](void *) { in_callback(GC_HOOK); };
  th_set_gc_handler(collect, nullptr);
  if (state) THCSetGCHandler(state, collect, nullptr);
  THSetDefaultErrorHandler([](const char *message, void *) { report(ERROR_HANDLER, message); }, nullptr);
  THSetDefaultArgErrorHandler([](int, const char *message, void *) { report(ARGUMENT_HANDLER, message); }, nullptr);
}

struct Call {
  bool (*run)(void *);
  void *closure;
  bool failed;
};

static void make(void *erased) {
  Call *call = (Call *)erased;
  has_reported = false;
  call->failed = call->run(call->closure);
  call->failed |= has_reported;
}

static void check_report(const char *function) {
  if (function[0] != 't') return;
  CHECK(!has_reported);
  if (result.chosen == CALLBACKS || plan.way != REENTER) CHECK_MESSAGE(function);
}

void run_attempt(const char *function, bool (*failed)(void *), void *closure) {
  Call call = {failed, closure, false};
  bool refused = is_refused, repeatable = !is_refused && !is_unrepeatable;
  is_refused = is_unrepeatable = hook_has_run = false;
  other_callbacks = 0;
  remember_world();
  th_storage_release(nullptr);  // so that a message of the call's own must replace this one's
  result.function = function;
  arm();
  bool left = is_left_by(plan.way, make, &call);
  disarm();
  result.struck |= plan.fault == HOST_LIMIT && call.failed && !refused;
  CHECK_EQ(left, plan.way > REENTER && result.chosen != CALLBACKS);

  if (left && is_ending(result.chosen)) {
    // The call had done its work, and was letting go of something.
    result.unfreed += result.chosen == FREE;
    drop_given();
    describe_world();
    return;
  }
  if (left || call.failed) {
    if (!left && !refused && !result.struck) fail("it failed with no fault: %s", th_last_error());
    if (!left) check_report(function);
    check_world_unchanged(plan.fault < DRIVER_MEMORY || plan.fault > DEVICE_ERROR);
    if (!repeatable) return;
    make(&call);
    if (call.failed) fail("after the fault, the same call failed again: %s", th_last_error());
  }
  if (refused) fail("it was not refused");
  drop_given();
  result.completed = true;
}
