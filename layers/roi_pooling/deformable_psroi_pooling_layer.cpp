#include "caffe/layers/base_roi_pooling_layer.hpp"
#include "settings.hpp"

namespace caffe {

// The mean of bilinear samples in bins that offsets move (Dai et al., 2017).
template <typename Dtype>
class DeformablePSROIPoolingLayer : public BaseRoiPoolingLayer<Dtype> {
 public:
  using BaseRoiPoolingLayer<Dtype>::BaseRoiPoolingLayer;
  const char* type() const override { return "DeformablePSROIPooling"; }

 protected:
  dcn::RoiGeometry ReadGeometry(int bottoms) const override {
    const LayerParameter& layer = this->layer_param_;
    const DeformablePSROIPoolingParameter& p = layer.deformable_psroi_pooling_param();
    dcn::Require(
        bottoms == (p.no_trans() ? 2 : 3), layer,
        "takes 3 bottoms (data, rois and offset), or the first 2 with no_trans: true; got ",
        bottoms, p.no_trans() ? " with" : " without", " no_trans");
    dcn::Require(
        p.no_trans() || (p.trans_std() != 0 && std::isfinite(p.trans_std())), layer,
        "trans_std scales the offsets, so it must be finite and not 0 (the paper's is 0.1), got ",
        p.trans_std());
    dcn::RoiGeometry g = dcn::PositionSensitive(layer, p, dcn::RoiPooling::kDeformable);
    if (p.has_pooled_size())
      g.pooled_height = g.pooled_width = dcn::GridSide(layer, "pooled_size", p.pooled_size());
    g.part_size = p.part_size() ? dcn::GridSide(layer, "part_size", p.part_size()) : g.pooled_width;
    g.samples = dcn::GridSide(layer, "sample_per_part", p.sample_per_part());
    g.offset_scale = p.trans_std();
    return g;
  }
};

REGISTER_LAYER_CLASS(DeformablePSROIPooling);

}  // namespace caffe
