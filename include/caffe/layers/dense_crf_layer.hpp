#ifndef CAFFE_DENSE_CRF_LAYER_HPP_
#define CAFFE_DENSE_CRF_LAYER_HPP_

#include <vector>

#include "caffe/dcn/forward_only_layer.hpp"
#include "caffe/kernels/dense_crf.hpp"

namespace caffe {

// Refines scores with a fully connected CRF, in float. Bottoms: the scores, then the height and
// width of each image within its padding, and the images. Either of the last two may be left out.
template <typename Dtype>
class DenseCRFLayer : public ForwardOnlyLayer<Dtype> {
 public:
  using typename ForwardOnlyLayer<Dtype>::Blobs;
  using ForwardOnlyLayer<Dtype>::ForwardOnlyLayer;

  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  const char* type() const override { return "DenseCRF"; }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;

 private:
  dcn::CrfSettings settings_;
  const Blob<Dtype>*sizes_ = nullptr, *images_ = nullptr;
};

}  // namespace caffe

#endif  // CAFFE_DENSE_CRF_LAYER_HPP_
