#include "caffe/layers/base_roi_pooling_layer.hpp"
#include "settings.hpp"

namespace caffe {

// The mean of each bin, from a map of that bin's own (R-FCN).
template <typename Dtype>
class PSROIPoolingLayer : public BaseRoiPoolingLayer<Dtype> {
 public:
  using BaseRoiPoolingLayer<Dtype>::BaseRoiPoolingLayer;
  const char* type() const override { return "PSROIPooling"; }

 protected:
  dcn::RoiGeometry ReadGeometry(int bottoms) const override {
    const LayerParameter& layer = this->layer_param_;
    dcn::RequireTwoBottoms(layer, bottoms);
    return dcn::PositionSensitive(layer, layer.psroi_pooling_param(), dcn::RoiPooling::kAverage);
  }
};

REGISTER_LAYER_CLASS(PSROIPooling);

}  // namespace caffe
