// Owners, typed access, a pool, an allocator and an exception.
//   c++ -std=c++17 owners.cpp $(pkg-config --cflags --libs thalloc)
#include <iostream>
#include <thalloc.hpp>
#include <vector>

static void run() {
  std::vector<float, thalloc::allocator<float>> values{1, 2, 3, 4, 5, 6};
  const auto matrix = thalloc::tensor::borrow(values.data(), {2, 3});

  thalloc::pool pool("steps");
  for (int step = 0; step < 100; step++) {
    const auto transposed = pool.acquire<double>({3, 2});  // goes back at the end of the step
    transposed.copy_from(matrix.transpose(0, 1));
    if (step == 0) std::cout << "element (2, 1): " << transposed.access<double, 2>()(2, 1) << '\n';
  }
  std::cout << "allocations in 100 steps: " << pool.stats().allocations << '\n';

  try {
    matrix.narrow(1, 2, 5);
  } catch (const thalloc::error &error) {
    std::cout << "a bad view: " << th_status_name(error.status()) << '\n';
  }
}

int main() {
  run();
  std::cout << "bytes in use: " << th_heap_bytes() << '\n';
}
