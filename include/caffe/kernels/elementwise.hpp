// One pass over NCHW floats for what takes Caffe several layers. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_ELEMENTWISE_HPP_
#define CAFFE_KERNELS_ELEMENTWISE_HPP_

#include <array>

namespace caffe::dcn {

// What happens to a value on its way out: x * scale + shift + addend, then perhaps a ReLU.
// Every part is optional.
struct Epilogue {
  const float* scale = nullptr;   // (channels)
  const float* shift = nullptr;   // (channels)
  const float* addend = nullptr;  // shaped as the output
  bool relu = false;
};

struct Planes {
  int batch, channels, size;
};

// `out` may be `in` or the addend.
void ApplyEpilogue(const Planes& planes, const float* in, const Epilogue& epilogue, float* out);

// Back through an epilogue. Any pointer but `diff` may be null, and any output may be `diff`.
struct EpilogueGradients {
  const float* diff;
  const float* rectified;        // the gradient passes where this is above 0
  const float* scale;            // (channels)
  std::array<float*, 2> copies;  // receive the gradient that passes
  float* scaled;                 // receives it times the scale
};

void ReverseEpilogue(const Planes& planes, const EpilogueGradients& gradients);

void AddBiasGradient(const Planes& planes, const float* top_diff, float* bias_diff);

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_ELEMENTWISE_HPP_
