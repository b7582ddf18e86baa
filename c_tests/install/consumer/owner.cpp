#include <cstdio>
#include <thalloc.hpp>

int main() {
  try {
    thalloc::tensor::of<float>({2, 3}).select(0, 2);
  } catch (const thalloc::error &error) {
    return error.status() != TH_ERR_OUT_OF_RANGE || std::puts(th_version()) < 0;
  }
  return 1;
}
