// Standard allocators and memory resources, over the heap and over a scratchpad.
#ifndef THALLOC_ALLOCATORS_HPP
#define THALLOC_ALLOCATORS_HPP

#include "lifetimes.hpp"

#include <cstdio>
#include <memory_resource>
#include <new>

namespace thalloc {

// What an allocator throws, since containers expect a std::bad_alloc.
class bad_alloc : public std::bad_alloc {
 public:
  explicit bad_alloc(const char *message) noexcept {
    std::snprintf(message_, sizeof message_, "%.255s", message);
  }
  const char *what() const noexcept override { return message_; }
  th_status status() const noexcept { return TH_ERR_NO_MEMORY; }

 private:
  char message_[256];
};

namespace detail {

inline void *present(void *block) {
  if (!block) throw bad_alloc(th_last_error());
  return block;
}

inline void *from_heap(std::size_t bytes, std::size_t alignment) {
  // Some mallocs align a tiny block only to its size. This also keeps zero bytes from giving null.
  bytes = std::max(bytes, alignment);
  return present(alignment <= alignof(std::max_align_t) ? th_alloc(bytes)
                                                        : th_alloc_aligned(bytes, alignment));
}

template <class T>
std::size_t bytes_of(std::size_t count) {
  if (count > SIZE_MAX / sizeof(T)) throw std::bad_array_new_length();
  return count * sizeof(T);
}

inline th_scratch *addressable(const scratch &source) {
  check_addressable(source.memory());
  return source.handle();
}

}  // namespace detail

template <class T>
struct allocator {
  using value_type = T;

  allocator() noexcept = default;
  template <class U>
  allocator(const allocator<U> &) noexcept {}

  [[nodiscard]] T *allocate(std::size_t count) {
    return static_cast<T *>(detail::from_heap(detail::bytes_of<T>(count), alignof(T)));
  }
  void deallocate(T *block, std::size_t) noexcept { th_free(block); }

  template <class U>
  bool operator==(const allocator<U> &) const noexcept {
    return true;
  }
  template <class U>
  bool operator!=(const allocator<U> &) const noexcept {
    return false;
  }
};

// Frees nothing: its containers must end before the scratchpad is rewound, is reset or ends.
template <class T>
class scratch_allocator {
 public:
  using value_type = T;

  scratch_allocator(scratch &source) : handle_(detail::addressable(source)) {}
  template <class U>
  scratch_allocator(const scratch_allocator<U> &other) noexcept : handle_(other.handle()) {}

  th_scratch *handle() const noexcept { return handle_; }

  [[nodiscard]] T *allocate(std::size_t count) {
    const std::size_t bytes = detail::bytes_of<T>(count);
    return static_cast<T *>(detail::present(th_scratch_take(handle_, bytes, alignof(T))));
  }
  void deallocate(T *, std::size_t) noexcept {}

  template <class U>
  bool operator==(const scratch_allocator<U> &other) const noexcept {
    return handle_ == other.handle();
  }
  template <class U>
  bool operator!=(const scratch_allocator<U> &other) const noexcept {
    return handle_ != other.handle();
  }

 private:
  th_scratch *handle_;
};

// The heap as a memory resource. It is never destroyed, so static containers may use it.
inline std::pmr::memory_resource *heap_resource() noexcept {
  class resource final : public std::pmr::memory_resource {
    void *do_allocate(std::size_t bytes, std::size_t alignment) override {
      return detail::from_heap(bytes, alignment);
    }
    void do_deallocate(void *block, std::size_t, std::size_t) override { th_free(block); }
    bool do_is_equal(const memory_resource &other) const noexcept override { return this == &other; }
  };
  alignas(resource) static unsigned char room[sizeof(resource)];
  static resource *const instance = new (room) resource;
  return instance;
}

// As scratch_allocator, as a memory resource.
class scratch_resource final : public std::pmr::memory_resource {
 public:
  explicit scratch_resource(scratch &source) : handle_(detail::addressable(source)) {}

 private:
  void *do_allocate(std::size_t bytes, std::size_t alignment) override {
    return detail::present(th_scratch_take(handle_, bytes, alignment));
  }
  void do_deallocate(void *, std::size_t, std::size_t) override {}
  bool do_is_equal(const memory_resource &other) const noexcept override { return this == &other; }

  th_scratch *handle_;
};

}  // namespace thalloc

#endif
