// Where a bilinear sample reads. This is the one definition of the border rules.
#ifndef CAFFE_KERNELS_SAMPLING_HPP_
#define CAFFE_KERNELS_SAMPLING_HPP_

#include "caffe/kernels/deformable_conv.hpp"

namespace caffe::dcn {

// Along one axis a sample is (1 - fraction) * X[low] + fraction * X[low + 1], where X reads zero
// off the map, and its derivative is slope * (X[low + 1] - X[low]).
template <typename T>
struct AxisSample {
  int counts;  // if 0 on either axis, the sample has no value and no gradient
  int low;     // in [-1, size - 1] whatever the coordinate
  T fraction;
  T slope;
};

// Free of branches, so that loops over pixels vectorise. NaN fails every range test.
template <Border kBorder, typename T>
constexpr AxisSample<T> SampleAxis(T coordinate, int size) {
  constexpr bool kZeroPad = kBorder == Border::kZeroPad;
  const bool counts = (kZeroPad ? coordinate > T(-1) : coordinate >= T(0)) & (coordinate < T(size));
  const T safe = counts ? coordinate : T(0);
  const int truncated = static_cast<int>(safe);
  const int low = truncated - (safe < T(0));
  const bool repeats_edge = !kZeroPad && low == size - 1;
  return {counts, low, repeats_edge ? T(0) : safe - T(low), repeats_edge ? T(0) : T(1)};
}

// Into [0, most], with NaN going to 0.
template <typename T>
constexpr T Clamp(T value, T most) {
  const T positive = value > T(0) ? value : T(0);
  return positive < most ? positive : most;
}

// Deformable pooling repeats the edge for half a pixel, and has no slope on a whole pixel.
template <typename T>
constexpr AxisSample<T> SampleAxisForPooling(T coordinate, int size) {
  const bool counts = (coordinate >= T(-0.5)) & (coordinate <= T(size) - T(0.5));
  const T inside = Clamp(coordinate, T(size - 1));
  const int truncated = static_cast<int>(inside);
  const int low = truncated < size ? truncated : size - 1;  // T(size - 1) may round up
  const T fraction = inside - T(truncated);
  return {counts, low, fraction, fraction > T(0) ? T(1) : T(0)};
}

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_SAMPLING_HPP_
