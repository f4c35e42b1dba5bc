#ifndef CAFFE_KERNELS_LIMITS_HPP_
#define CAFFE_KERNELS_LIMITS_HPP_

#include <climits>

namespace caffe::dcn {

// The most that (height + 3) * (width + 1) may be: an int indexes 16 channels of such a map.
constexpr int kMaxMapCells = INT_MAX / 16;

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_LIMITS_HPP_
