// The derivatives of bilinear sampling, for one tap of one tile and one block of channels.
#if defined(CAFFE_KERNELS_SAMPLE_GRADIENTS_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_SAMPLE_GRADIENTS_INL_HPP_
#undef CAFFE_KERNELS_SAMPLE_GRADIENTS_INL_HPP_
#else
#define CAFFE_KERNELS_SAMPLE_GRADIENTS_INL_HPP_
#endif

#include <cstddef>

#include "deformable_conv/tile_samples-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

template <typename T, int kWidth>
struct SampleGradients {
  SampleRun<T> samples;
  int pixels;
  const T* sample_diff;  // a vector of channels for each pixel
  size_t stride;         // between the pixels of sample_diff

  // Each corner receives the gradient times its weight.
  HWY_INLINE void Scatter(MapRows<T> map_diff) const {
    const hn::CappedTag<T, kWidth> d;
    for (int i = 0; i < pixels; ++i) {
      const auto gradient = hn::Load(d, sample_diff + i * stride);
      const int top_left = samples.corner[i];
      DCN_UNROLL
      for (int k = 0; k < 4; ++k) {
        T* corner = (k < 2 ? map_diff.upper : map_diff.lower) + top_left + k % 2 * kWidth;
        hn::Store(hn::MulAdd(hn::Set(d, samples.weight(k, i)), gradient, hn::Load(d, corner)), d,
                  corner);
      }
    }
  }

  // Sums the gradients of dy, dx and the mask over the block's channels. Writes whole vectors.
  HWY_INLINE void Differentiate(MapRows<const T> map, const TapSlopes<T>& slopes, T* dy_diff,
                                T* dx_diff, T* mask_diff) const {
    const hn::CappedTag<T, kWidth> d;
    for (int first = 0; first < pixels; first += kWidth) {
      hn::Vec<decltype(d)> by_y[kWidth], by_x[kWidth], by_mask[kWidth];
      for (int lane = 0; lane < kWidth; ++lane) {
        const int i = std::min(first + lane, pixels - 1);
        const T *above = map.upper + samples.corner[i], *below = map.lower + samples.corner[i];
        const auto down = hn::Set(d, slopes.fraction_y[i]),
                   right = hn::Set(d, slopes.fraction_x[i]);
        const auto upper_left = hn::Load(d, above), lower_left = hn::Load(d, below);
        const auto upper_step = hn::Sub(hn::Load(d, above + kWidth), upper_left);
        const auto lower_step = hn::Sub(hn::Load(d, below + kWidth), lower_left);
        const auto upper = hn::MulAdd(right, upper_step, upper_left);
        const auto y_step = hn::Sub(hn::MulAdd(right, lower_step, lower_left), upper);
        const auto x_step = hn::MulAdd(down, hn::Sub(lower_step, upper_step), upper_step);
        const auto gradient = hn::Load(d, sample_diff + i * stride);
        by_y[lane] = hn::Mul(gradient, y_step);
        by_x[lane] = hn::Mul(gradient, x_step);
        by_mask[lane] = hn::Mul(gradient, hn::MulAdd(down, y_step, upper));
      }
      hn::StoreU(hn::Mul(SumEach<kWidth>(d, by_y), hn::LoadU(d, slopes.slope_y + first)), d,
                 dy_diff + first);
      hn::StoreU(hn::Mul(SumEach<kWidth>(d, by_x), hn::LoadU(d, slopes.slope_x + first)), d,
                 dx_diff + first);
      if (mask_diff) hn::StoreU(SumEach<kWidth>(d, by_mask), d, mask_diff + first);
    }
  }
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
