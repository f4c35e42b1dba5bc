// The size at which a network sees an image, for the data layer and for prediction alike.
#ifndef CAFFE_KERNELS_IMAGE_SCALING_HPP_
#define CAFFE_KERNELS_IMAGE_SCALING_HPP_

#include <algorithm>
#include <climits>
#include <cmath>

namespace caffe::dcn {

// To that short side, or less if the long one would pass its limit. 0 turns either rule off.
inline double ImageScale(int height, int width, double short_side, double max_long_side) {
  const double scale = short_side ? short_side / std::min(height, width) : 1;
  return max_long_side ? std::min(scale, max_long_side / std::max(height, width)) : scale;
}

inline int ScaledSide(int side, double scale) {
  return std::clamp<double>(std::nearbyint(side * scale), 1, INT_MAX);
}

// Padded to one more than a multiple of `align`.
constexpr int AlignedSide(int side, int align) {
  return side + (align - (side - 1) % align) % align;
}

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_IMAGE_SCALING_HPP_
