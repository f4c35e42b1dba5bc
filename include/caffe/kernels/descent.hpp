// Gradient descent with momentum, in one threaded pass over all of a network's parameters.
#ifndef CAFFE_KERNELS_DESCENT_HPP_
#define CAFFE_KERNELS_DESCENT_HPP_

#include <vector>

namespace caffe::dcn {

struct Parameter {
  int count;
  float* diff;
  // Only Descend reads these.
  float* values = nullptr;
  float* history = nullptr;
  float rate = 0, decay = 0;
};

void ClearDiffs(const std::vector<Parameter>& parameters);

double GradientNorm(const std::vector<Parameter>& parameters);

// As in Caffe, the history and the diff are both left holding the step.
void Descend(const std::vector<Parameter>& parameters, float gradient_scale, float momentum);

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_DESCENT_HPP_
