// Working memory, shared by all layers that one thread runs and kept between calls.
#ifndef CAFFE_KERNELS_SCRATCH_HPP_
#define CAFFE_KERNELS_SCRATCH_HPP_

#include <cstddef>
#include <new>

#include "common/prefetch.hpp"
#include "hwy/aligned_allocator.h"

namespace caffe::dcn {

// Cuts one uninitialised allocation into arrays that start on cache lines.
class Scratch {
 public:
  // Calls `claim(scratch)` twice: first to measure what it takes, then to hand that out. The
  // arrays last until this thread's next call. Call it outside parallel regions, as it can throw.
  template <typename Claim>
  static void Provide(Claim claim) {
    Scratch measure(nullptr);
    claim(measure);
    Scratch memory(Reserve(measure.used_));
    claim(memory);
  }

  template <typename T>
  T* Take(size_t count) {
    T* array = base_ ? reinterpret_cast<T*>(base_ + used_) : nullptr;
    used_ += (count * sizeof(T) + kCacheLine - 1) / kCacheLine * kCacheLine;
    return array;
  }

 private:
  explicit Scratch(char* base) : base_(base) {}

  static char* Reserve(size_t bytes) {
    thread_local hwy::AlignedFreeUniquePtr<char[]> memory;
    thread_local size_t capacity = 0;
    if (bytes > capacity) {
      capacity = 0;
      memory.reset();
      memory = hwy::AllocateAligned<char>(bytes);
      if (!memory) throw std::bad_alloc();
      capacity = bytes;
    }
    return memory.get();
  }

  char* base_;
  size_t used_ = 0;
};

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_SCRATCH_HPP_
