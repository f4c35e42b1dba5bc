// Bilinear resizing with aligned corners. T is float or double. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_INTERPOLATION_HPP_
#define CAFFE_KERNELS_INTERPOLATION_HPP_

#include <algorithm>

namespace caffe::dcn {

// The two inputs of an output, along one axis.
struct InterpSource {
  int low, high;
  float share;  // of the higher one

  template <typename T>
  constexpr T Blend(T at_low, T at_high) const {
    return (1 - T(share)) * at_low + share * at_high;
  }
};

// `kept` of the `input` pixels, from `first` on, are stretched over the output.
struct InterpAxis {
  int input, first, kept, output;

  // In float whatever the data, as in DeepLab's layer.
  constexpr InterpSource Source(int i) const {
    const float position = i * (output > 1 ? float(kept - 1) / (output - 1) : 0);
    const int low = std::min(int(position), kept - 1);
    return {first + low, first + std::min(low + 1, kept - 1), position - low};
  }
};

struct InterpGeometry {
  int planes;
  InterpAxis y, x;
};

template <typename T>
void InterpForward(const InterpGeometry& geometry, const T* data, T* top);

// Overwrites data_diff.
template <typename T>
void InterpBackward(const InterpGeometry& geometry, const T* top_diff, T* data_diff);

// The same on device pointers.
namespace gpu {

template <typename T>
void InterpForward(const InterpGeometry& geometry, const T* data, T* top);

template <typename T>
void InterpBackward(const InterpGeometry& geometry, const T* top_diff, T* data_diff);

}  // namespace gpu
}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_INTERPOLATION_HPP_
