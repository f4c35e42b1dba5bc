#ifndef CAFFE_SMOOTH_L1_LOSS_LAYER_HPP_
#define CAFFE_SMOOTH_L1_LOSS_LAYER_HPP_

#include <vector>

#include "caffe/dcn/two_device_layer.hpp"
#include "caffe/kernels/smooth_l1.hpp"
#include "caffe/layers/loss_layer.hpp"

namespace caffe {

// The sum of outside * SmoothL1(inside * (prediction - target)), over a normaliser.
// Bottoms: the prediction and the target, then optionally the inside and the outside weights.
template <typename Dtype>
class SmoothL1LossLayer : public TwoDeviceLayer<Dtype, LossLayer<Dtype>> {
 public:
  using Blobs = vector<Blob<Dtype>*>;

  explicit SmoothL1LossLayer(const LayerParameter& param)
      : TwoDeviceLayer<Dtype, LossLayer<Dtype>>(param) {}
  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  const char* type() const override { return "SmoothL1Loss"; }
  bool AllowForceBackward(int bottom_index) const override { return bottom_index < 2; }

 protected:
  void CheckBlobCounts(const Blobs& bottom, const Blobs& top) override;
  void ForwardOn(Device<Dtype> device, const Blobs& bottom, const Blobs& top) override;
  void BackwardOn(Device<Dtype> device, const Blobs& top, const vector<bool>& propagate_down,
                  const Blobs& bottom) override;

 private:
  dcn::SmoothL1Terms<Dtype> Terms(Device<Dtype> device, const Blobs& bottom) const;

  dcn::SmoothL1<Dtype> function_;
  Dtype normalizer_ = 1;
};

}  // namespace caffe

#endif  // CAFFE_SMOOTH_L1_LOSS_LAYER_HPP_
