// A C++ client whose handlers, GC hook and allocators throw through the library.
#include "harness.h"

#include <TH/TH.h>
#include <thalloc.h>

#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr long HUGE_SIDE = 1L << 28;

struct ArgumentError : std::runtime_error {
  int argument;
  ArgumentError(int number, const char *message) : runtime_error(message), argument(number) {}
};

using Tensor = std::unique_ptr<THFloatTensor, void (*)(THFloatTensor *)>;

Tensor matrix(long rows, long columns) {
  return {THFloatTensor_newWithSize2d(rows, columns), THFloatTensor_free};
}

template <typename Exception, typename Call> Exception thrown_by(Call call) {
  try {
    call();
  } catch (const Exception &exception) {
    return exception;
  }
  fail("nothing was thrown");
}

template <typename Call> void check_error(const char *part, Call call) {
  CHECK_CONTAINS(thrown_by<std::runtime_error>(call).what(), part);
}

} // namespace

void before_each_case() {
  THSetDefaultErrorHandler([](const char *text, void *) { throw std::runtime_error(text); }, nullptr);
  THSetDefaultArgErrorHandler([](int n, const char *text, void *) { throw ArgumentError(n, text); },
                              nullptr);
}

CASE(throw_reaches_the_caller_and_runs_destructors) {
  size_t before = th_heap_bytes();
  for (int i = 0; i < 1000; i++) {
    auto error = thrown_by<ArgumentError>([] { THFloatTensor_newSelect(matrix(2, 3).get(), 0, 2); });
    CHECK_EQ(error.argument, 3);
    CHECK_CONTAINS(error.what(), "out of range");
    check_error("not enough memory", [] { matrix(HUGE_SIDE, HUGE_SIDE); });
    check_error("inconsistent tensor size",
                [] { THFloatTensor_copy(matrix(2, 3).get(), matrix(2, 4).get()); });
  }
  CHECK_EQ(th_heap_bytes(), before);
}

CASE(throw_passes_through_the_variadic_functions) {
  volatile int two = 2;
  check_error("1 x 2.5 at ", [] { THError("%d %s %.1f", 1, "x", 2.5); });
  check_error("Assertion `two == 1' failed", [&] { THAssert(two == 1); });
  CHECK_EQ(thrown_by<ArgumentError>([&] { THArgCheck(two == 1, 4, "is %d", two); }).argument, 4);
}

CASE(throw_from_the_gc_hook_changes_nothing) {
  Tensor t = matrix(2, 3);
  THFloatTensor_set2d(t.get(), 1, 2, 5);
  size_t before = th_heap_bytes();
  THSetGCHandler([](void *) { throw std::bad_alloc(); }, nullptr);
  for (int i = 0; i < 100; i++) {
    th_set_soft_limit(10 * MB);
    thrown_by<std::bad_alloc>([&] { THFloatTensor_resize2d(t.get(), 5000, 1000); });
    th_set_soft_limit(10 * MB);
    thrown_by<std::bad_alloc>([] { matrix(5000, 1000); });
    thrown_by<std::bad_alloc>([] { th_alloc(size_t{1} << 56); });
  }
  CHECK_EQ(th_heap_bytes(), before);
  CHECK(t->size[0] == 2 && t->size[1] == 3 && THFloatTensor_get2d(t.get(), 1, 2) == 5);
}

CASE(throw_from_an_allocator_changes_nothing) {
  THAllocator refusing = {[](void *, ptrdiff_t) -> void * { throw std::bad_alloc(); },
                          [](void *, void *, ptrdiff_t) -> void * { throw std::bad_alloc(); },
                          [](void *, void *) {}};
  std::vector<float> values(4, 1.5f);
  size_t before = th_heap_bytes();
  thrown_by<std::bad_alloc>([&] { THFloatStorage_newWithAllocator(4, &refusing, nullptr); });
  auto *storage = THFloatStorage_newWithDataAndAllocator(values.data(), 4, &refusing, nullptr);
  thrown_by<std::bad_alloc>([&] { THFloatStorage_resize(storage, 8); });
  CHECK(storage->data == values.data() && storage->size == 4);
  THFloatStorage_free(storage);
  CHECK_EQ(th_heap_bytes(), before);
}

CASE(throw_on_many_threads_keeps_messages_apart) {
  std::vector<std::thread> threads;
  for (long n = 1; n <= 4; n++)
    threads.emplace_back([bytes = (1L << 56) + n] {
      for (int i = 0; i < 500; i++) check_error(std::to_string(bytes).c_str(), [=] { THAlloc(bytes); });
    });
  for (auto &thread : threads) thread.join();
}
