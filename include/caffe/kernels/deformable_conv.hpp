// Deformable convolution on plain NCHW arrays. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_DEFORMABLE_CONV_HPP_
#define CAFFE_KERNELS_DEFORMABLE_CONV_HPP_

#include "caffe/kernels/conv_geometry.hpp"

namespace caffe::dcn {

// One array for each operand; T is const for their values and mutable for their gradients.
template <typename T>
struct ConvOperands {
  T* data = nullptr;    // (batch, channels, y.input, x.input)
  T* offset = nullptr;  // (batch, deformable_groups, taps, {dy, dx}, y.output, x.output)
  T* mask = nullptr;    // (batch, deformable_groups, taps, y.output, x.output), optional
  T* weight = nullptr;  // (outputs, channels_per_group, taps)
  T* bias = nullptr;    // (outputs), optional
};

// T is float or double. Every size of the geometry must be at least 1.
template <typename T>
void DeformableConvForward(const ConvGeometry& geometry, const ConvOperands<const T>& in, T* top);

// Computes each gradient whose pointer is set. As in Caffe, those of the weight and the bias
// accumulate and the others overwrite. Results repeat exactly at a given thread count.
template <typename T>
void DeformableConvBackward(const ConvGeometry& geometry, const ConvOperands<const T>& in,
                            const T* top_diff, const ConvOperands<T>& diff);

// The same on device pointers. Atomics sum the gradients, so their last bits do not repeat.
namespace gpu {

template <typename T>
void DeformableConvForward(const ConvGeometry& geometry, const ConvOperands<const T>& in, T* top);

template <typename T>
void DeformableConvBackward(const ConvGeometry& geometry, const ConvOperands<const T>& in,
                            const T* top_diff, const ConvOperands<T>& diff);

}  // namespace gpu
}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_DEFORMABLE_CONV_HPP_
