#include "caffe/layers/smooth_l1_loss_layer.hpp"

#include <algorithm>

#include "caffe/dcn/layer_checks.hpp"

namespace caffe {

template <typename Dtype>
void SmoothL1LossLayer<Dtype>::CheckBlobCounts(const Blobs& bottom, const Blobs& top) {
  dcn::RequireBottoms(this->layer_param_, bottom, 2, 4,
                      "prediction, target, inside weights and outside weights");
  dcn::RequireNewTops(this->layer_param_, bottom, top, 1, 1);
}

template <typename Dtype>
void SmoothL1LossLayer<Dtype>::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  LossLayer<Dtype>::LayerSetUp(bottom, top);
  const SmoothL1LossParameter& p = this->layer_param_.smooth_l1_loss_param();
  const Dtype sigma = dcn::Positive(this->layer_param_, "sigma", p.sigma());
  function_.sigma2 = sigma * sigma;
  if (p.has_normalizer()) dcn::Positive(this->layer_param_, "normalizer", p.normalizer());
}

template <typename Dtype>
void SmoothL1LossLayer<Dtype>::Reshape(const Blobs& bottom, const Blobs& top) {
  for (size_t i = 1; i < bottom.size(); ++i) {
    dcn::RequireLike(this->layer_param_, "the target and weights", *bottom[i], *bottom[0]);
  }
  const SmoothL1LossParameter& p = this->layer_param_.smooth_l1_loss_param();
  normalizer_ = p.has_normalizer() ? p.normalizer() : std::max(dcn::RowCount(*bottom[0]), 1);
  top[0]->Reshape(vector<int>());
}

template <typename Dtype>
void SmoothL1LossLayer<Dtype>::ForwardOn(Device<Dtype> device, const Blobs& bottom,
                                         const Blobs& top) {
  DCN_KERNEL(device, SmoothL1Forward)(Terms(device, bottom), normalizer_,
                                      device.mutable_data(top[0]));
}

template <typename Dtype>
void SmoothL1LossLayer<Dtype>::BackwardOn(Device<Dtype> device, const Blobs& top,
                                          const vector<bool>& propagate_down, const Blobs& bottom) {
  for (size_t b = 0; b < bottom.size(); ++b) {
    if (!propagate_down[b]) continue;
    const Dtype sign = b == 0 ? 1 : b == 1 ? -1 : 0;  // the weights count as constants
    const Dtype scale = sign * top[0]->cpu_diff()[0] / normalizer_;
    DCN_KERNEL(device, SmoothL1Backward)(Terms(device, bottom), scale,
                                         device.mutable_diff(bottom[b]));
  }
}

template <typename Dtype>
dcn::SmoothL1Terms<Dtype> SmoothL1LossLayer<Dtype>::Terms(Device<Dtype> device,
                                                          const Blobs& bottom) const {
  const auto values = [&](size_t i) {
    return i < bottom.size() ? device.data(bottom[i]) : nullptr;
  };
  return {function_, bottom[0]->count(), values(0), values(1), values(2), values(3)};
}

INSTANTIATE_CLASS(SmoothL1LossLayer);
REGISTER_LAYER_CLASS(SmoothL1Loss);

}  // namespace caffe
