// Softmax over the channels, and its loss, on floats. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_SOFTMAX_HPP_
#define CAFFE_KERNELS_SOFTMAX_HPP_

#include "caffe/kernels/elementwise.hpp"

namespace caffe::dcn {

void Softmax(const Planes& planes, const float* scores, float* probabilities);

// Each label, of (batch, size), is a channel or else negative to be ignored.
// Returns the sum of the losses. If `diff` is set, it receives that sum's gradient times `scale`.
double SoftmaxLoss(const Planes& planes, const float* scores, const int* labels, float scale,
                   float* diff);

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_SOFTMAX_HPP_
