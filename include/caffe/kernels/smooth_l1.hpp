// The smooth L1 loss of whole arrays. T is float or double. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_SMOOTH_L1_HPP_
#define CAFFE_KERNELS_SMOOTH_L1_HPP_

#include <cstdint>

#include "caffe/kernels/boxes.hpp"

namespace caffe::dcn {

template <typename T>
struct SmoothL1Terms {
  SmoothL1<T> function;
  int count;
  const T *prediction, *target;
  const T *inside, *outside;  // weights, each optional

  DCN_HOST_DEVICE T Value(int64_t i) const { return Weight(outside, i) * function.Value(Error(i)); }
  DCN_HOST_DEVICE T Slope(int64_t i) const {
    return Weight(outside, i) * Weight(inside, i) * function.Slope(Error(i));
  }

 private:
  static constexpr T Weight(const T* weights, int64_t i) { return weights ? weights[i] : 1; }
  constexpr T Error(int64_t i) const { return Weight(inside, i) * (prediction[i] - target[i]); }
};

template <typename T>
void SmoothL1Forward(const SmoothL1Terms<T>& terms, T normalizer, T* loss);

// Overwrites diff with `scale` times each term's slope.
template <typename T>
void SmoothL1Backward(const SmoothL1Terms<T>& terms, T scale, T* diff);

// The same on device pointers.
namespace gpu {

template <typename T>
void SmoothL1Forward(const SmoothL1Terms<T>& terms, T normalizer, T* loss);

template <typename T>
void SmoothL1Backward(const SmoothL1Terms<T>& terms, T scale, T* diff);

}  // namespace gpu
}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_SMOOTH_L1_HPP_
