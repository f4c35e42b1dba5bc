// Bilinear resizing with aligned corners. T is float or double. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_INTERPOLATION_HPP_
#define CAFFE_KERNELS_INTERPOLATION_HPP_

namespace caffe::dcn {

// `kept` of the `input` pixels, from `first` on, are stretched over the output.
struct InterpAxis {
  int input, first, kept, output;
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

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_INTERPOLATION_HPP_
