#ifndef CAFFE_KERNELS_CONV_GEOMETRY_HPP_
#define CAFFE_KERNELS_CONV_GEOMETRY_HPP_

#include <cstdint>

namespace caffe::dcn {

// What a sample near the edge of the map reads; sampling.hpp has the rules.
enum class Border { kZeroPad, kOriginal2017 };

// A convolution along one spatial axis.
struct ConvAxis {
  int input = 0;
  int kernel = 1;
  int stride = 1;
  int pad = 0;
  int dilation = 1;

  constexpr int64_t padded() const { return input + int64_t{2} * pad; }
  constexpr int64_t span() const { return int64_t{dilation} * (kernel - 1) + 1; }
  constexpr int output() const { return static_cast<int>((padded() - span()) / stride + 1); }
};

struct ConvGeometry {
  int batch = 0;
  int channels = 0;
  int outputs = 0;
  int groups = 1;
  int deformable_groups = 1;
  ConvAxis y, x;
  Border border = Border::kZeroPad;

  constexpr int taps() const { return y.kernel * x.kernel; }
  constexpr int input_pixels() const { return y.input * x.input; }
  constexpr int output_pixels() const { return y.output() * x.output(); }
  constexpr int channels_per_group() const { return channels / groups; }
  constexpr int outputs_per_group() const { return outputs / groups; }
  constexpr int channels_per_deformable_group() const { return channels / deformable_groups; }
};

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_CONV_GEOMETRY_HPP_
