// Hints for the accesses that hardware cannot foresee. Any address is safe to prefetch.
#ifndef CAFFE_KERNELS_PREFETCH_HPP_
#define CAFFE_KERNELS_PREFETCH_HPP_

#include <cstddef>

namespace caffe::dcn {

constexpr size_t kCacheLine = 64;

// Into the second-level cache: the first is too small to hold anything for long.
// Always inlined, since GCC takes a function that only prefetches for one that does nothing.
[[gnu::always_inline]] inline void Prefetch(const void* address) {
  __builtin_prefetch(address, 0, 2);
}

template <typename T>
[[gnu::always_inline]] inline void Prefetch(const T* values, int count) {
  constexpr int kPerLine = kCacheLine / sizeof(T);
  for (int i = count - 1; i >= 0; i -= kPerLine) Prefetch(values + i);
}

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_PREFETCH_HPP_
