#ifndef CAFFE_BASE_ROI_POOLING_LAYER_HPP_
#define CAFFE_BASE_ROI_POOLING_LAYER_HPP_

#include <vector>

#include "caffe/dcn/steered_layer.hpp"
#include "caffe/dcn/two_device_layer.hpp"
#include "caffe/kernels/roi_pooling.hpp"

namespace caffe {

// Pools each region of interest into a grid of bins. Bottoms: data, regions as rows of
// (image, x1, y1, x2, y2), and for deformable pooling the offsets. The three layers differ
// only in the geometry that they read from their settings.
template <typename Dtype>
class BaseRoiPoolingLayer : public TwoDeviceLayer<Dtype>, public dcn::SteeredLayer {
 public:
  using Blobs = vector<Blob<Dtype>*>;

  explicit BaseRoiPoolingLayer(const LayerParameter& param) : TwoDeviceLayer<Dtype>(param) {}
  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  bool AllowForceBackward(int bottom_index) const override { return bottom_index != 1; }

 protected:
  virtual dcn::RoiGeometry ReadGeometry(int bottoms) const = 0;

  void CheckBlobCounts(const Blobs& bottom, const Blobs& top) override;
  void ForwardOn(Device<Dtype> device, const Blobs& bottom, const Blobs& top) override;
  void BackwardOn(Device<Dtype> device, const Blobs& top, const vector<bool>& propagate_down,
                  const Blobs& bottom) override;

 private:
  dcn::RoiInputs<Dtype> CheckedInputs(Device<Dtype> device, const Blobs& bottom) const;

  dcn::RoiGeometry geometry_;
};

}  // namespace caffe

#endif  // CAFFE_BASE_ROI_POOLING_LAYER_HPP_
