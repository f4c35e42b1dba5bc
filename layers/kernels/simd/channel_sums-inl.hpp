// The gradient of a bias.
#if defined(CAFFE_KERNELS_CHANNEL_SUMS_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_CHANNEL_SUMS_INL_HPP_
#undef CAFFE_KERNELS_CHANNEL_SUMS_INL_HPP_
#else
#define CAFFE_KERNELS_CHANNEL_SUMS_INL_HPP_
#endif

#include <cstddef>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// Adds each channel's values to its sum. Call it from every thread of a team; none waits.
template <typename T>
void AddChannelSums(size_t batch, int channels, size_t plane, const T* values, T* sums) {
#pragma omp for schedule(static) nowait
  for (int channel = 0; channel < channels; ++channel) {
    for (size_t image = 0; image < batch; ++image) {
      const T* own = values + (image * channels + channel) * plane;
      T sum = 0;
#pragma omp simd reduction(+ : sum)
      for (size_t i = 0; i < plane; ++i) sum += own[i];
      sums[channel] += sum;
    }
  }
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
