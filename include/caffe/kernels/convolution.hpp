// Ordinary convolution and matrix products on NCHW floats. Nothing here depends on Caffe, nothing
// is kept between calls, and results repeat exactly at a given thread count.
#ifndef CAFFE_KERNELS_CONVOLUTION_HPP_
#define CAFFE_KERNELS_CONVOLUTION_HPP_

#include "caffe/kernels/conv_geometry.hpp"
#include "caffe/kernels/elementwise.hpp"

namespace caffe::dcn {

void ConvForward(const ConvGeometry& geometry, const float* data, const float* weight,
                 const Epilogue& epilogue, float* top);

// Overwrites data_diff. This is also the forward pass of a deconvolution.
void ConvDataGradient(const ConvGeometry& geometry, const float* top_diff, const float* weight,
                      float* data_diff);

// Adds to weight_diff.
void ConvWeightGradient(const ConvGeometry& geometry, const float* data, const float* top_diff,
                        float* weight_diff);

// A dense matrix in row order, or the transpose of one.
struct Factor {
  const float* values;
  bool transposed = false;
};

// c = a * b, or c += a * b, where c is (rows, columns).
struct MatrixProduct {
  int rows, columns, depth;
  Factor a, b;
  float* c;
  bool accumulate;
};

void MultiplyMatrices(const MatrixProduct& product);

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_CONVOLUTION_HPP_
