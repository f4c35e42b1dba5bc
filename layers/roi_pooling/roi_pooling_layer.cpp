#include "caffe/layers/base_roi_pooling_layer.hpp"
#include "settings.hpp"

namespace caffe {

// The maximum of each bin (Fast R-CNN).
template <typename Dtype>
class ROIPoolingLayer : public BaseRoiPoolingLayer<Dtype> {
 public:
  using BaseRoiPoolingLayer<Dtype>::BaseRoiPoolingLayer;
  const char* type() const override { return "ROIPooling"; }

 protected:
  dcn::RoiGeometry ReadGeometry(int bottoms) const override {
    const LayerParameter& layer = this->layer_param_;
    dcn::RequireTwoBottoms(layer, bottoms);
    dcn::RoiGeometry g;
    g.spatial_scale = layer.roi_pooling_param().spatial_scale();
    g.pooled_height = dcn::GridSide(layer, "pooled_h", layer.roi_pooling_param().pooled_h());
    g.pooled_width = dcn::GridSide(layer, "pooled_w", layer.roi_pooling_param().pooled_w());
    return g;
  }
};

REGISTER_LAYER_CLASS(ROIPooling);

}  // namespace caffe
