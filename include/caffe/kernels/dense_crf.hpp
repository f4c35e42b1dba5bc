// Mean-field inference in a fully connected CRF with Gaussian kernels (Krähenbühl and Koltun,
// 2011), each normalised per pixel as in DeepLab. Nothing here depends on Caffe.
#ifndef CAFFE_KERNELS_DENSE_CRF_HPP_
#define CAFFE_KERNELS_DENSE_CRF_HPP_

#include <vector>

namespace caffe::dcn {

// The fields of DenseCRFParameter.
struct CrfSettings {
  int max_iter;
  bool output_probability;
  std::vector<float> pos_w, pos_xy_std, bi_w, bi_xy_std, bi_rgb_std;
};

struct CrfInputs {
  int labels, height, width;
  const float* scores;  // (labels, height, width), before any softmax
  const float* image;   // (3, height, width); only kernels on colour read it
};

// These throw std::invalid_argument, which names the cause.
void CheckCrfSettings(const CrfSettings& settings);
void DenseCrf(const CrfSettings& settings, const CrfInputs& inputs, float* out);

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_DENSE_CRF_HPP_
