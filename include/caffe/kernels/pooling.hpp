// Caffe's max and average pooling, on floats. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_POOLING_HPP_
#define CAFFE_KERNELS_POOLING_HPP_

namespace caffe::dcn {

struct PoolingAxis {
  int input, output, kernel, stride, pad;
};

struct PoolingGeometry {
  bool average;
  int planes;
  PoolingAxis y, x;
};

void PoolingForward(const PoolingGeometry& geometry, const float* data, float* top);

// Overwrites data_diff. The first of a window's highest values gets the gradient.
void PoolingBackward(const PoolingGeometry& geometry, const float* data, const float* top_diff,
                     float* data_diff);

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_POOLING_HPP_
