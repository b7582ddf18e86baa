/* Code as TH's clients write it. It is valid C99 and C++, and builds against TH's own headers. */
#ifdef ANGLE_INCLUDE
#include <TH/TH.h>
#else
#include "TH.h"
#endif

/* Clients count on TH.h for stdio.h, stdlib.h, string.h and math.h. */
#include <setjmp.h>

static jmp_buf resume;
static char message[2048], tested[200];
static int blamed;

static void on_arg_error(int argument, const char *text, void *data) {
  (void)data;
  blamed = argument;
  snprintf(message, sizeof message, "%s", text);
  longjmp(resume, 1);
}

static void on_error(const char *text, void *data) { on_arg_error(0, text, data); }

static void expect(int condition, const char *text, const char *file, int line) {
  if (condition) return;
  printf("%s:%d: not true: %s (last error: %s)\n", file, line, text, message);
  exit(1);
}

#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)

#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wunknown-warning-option"
#pragma GCC diagnostic ignored "-Wclobbered"
#define EXPECT_ERROR(argument, part, call) \
  do { \
    message[0] = '\0'; \
    THSetErrorHandler(on_error, NULL); \
    THSetArgErrorHandler(on_arg_error, NULL); \
    if (!setjmp(resume)) { call; } \
    THSetErrorHandler(NULL, NULL); \
    THSetArgErrorHandler(NULL, NULL); \
    EXPECT(blamed == argument && strstr(message, part)); \
  } while (0)

#define module_(name) TH_CONCAT_4(module_, Real, _, name)
#include "generic/Module.c"
#ifdef ANGLE_INCLUDE
#include <TH/THGenerateFloatTypes.h>
#else
#include "THGenerateFloatTypes.h"
#endif
#undef module_

#define module_(name) TH_CONCAT_4(all_, Real, _, name)
#include "generic/Module.c"
#ifdef ANGLE_INCLUDE
#include <TH/THGenerateAllTypes.h>
#else
#include "THGenerateAllTypes.h"
#endif

#if defined(real) || defined(Real) || defined(TH_GENERIC_FILE) || defined(TH_REAL_IS_DOUBLE)
#error "a THGenerate header left its macros defined"
#endif

static void test_errors(void) {
  int two = 2;
  EXPECT_ERROR(0, "plain at ", THError("plain"));
  EXPECT_ERROR(0, "7 of x at ", THError("%d of %s", 7, "x"));
  EXPECT(strstr(message, "old_code.c:") != NULL);
  EXPECT_ERROR(3, "got 2", THArgCheck(two == 1, 3, "got %d", two));
  EXPECT_ERROR(0, "Assertion `two == 1' failed", THAssert(two == 1));
  EXPECT_ERROR(0, "it is 2", THAssertMsg(two == 1, "it is %d", two));
  THArgCheck(two == 2, 1, "not raised");
  THAssert(two == 2);
}

static void test_half(void) {
  THFloatTensor *floats = THFloatTensor_newWithSize1d(1);
  THHalfTensor *halves = THHalfTensor_newWithSize1d(1);
  THFloatTensor_set1d(floats, 0, 1.5f);
  THHalfTensor_copyFloat(halves, floats);
  THHalf value = THHalfTensor_get1d(halves, 0);
  EXPECT(value.x == 0x3e00 && fabs(TH_half2float(value) - 1.5) == 0);
  EXPECT(THMax(2, 3) == 3 && THMin(2, 3) == 2);
  THHalfTensor_free(halves);
  THFloatTensor_free(floats);
}

int main(void) {
  module_Float_test();
  module_Double_test();
  all_Byte_test();
  all_Char_test();
  all_Short_test();
  all_Int_test();
  all_Long_test();
  all_Float_test();
  all_Double_test();
  EXPECT(!strcmp(tested, "FloatTensor.DoubleTensor.ByteTensorCharTensorShortTensorIntTensor"
                         "LongTensorFloatTensor.DoubleTensor."));
  test_errors();
  test_half();
  return 0;
}
