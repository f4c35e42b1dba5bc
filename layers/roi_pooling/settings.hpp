// Reading the settings that the RoI poolings have in common.
#ifndef CAFFE_DCN_ROI_POOLING_SETTINGS_HPP_
#define CAFFE_DCN_ROI_POOLING_SETTINGS_HPP_

#include "caffe/dcn/layer_checks.hpp"
#include "caffe/kernels/roi_pooling.hpp"

namespace caffe::dcn {

constexpr int kMaxGridSide = 1024;

inline int GridSide(const LayerParameter& layer, const char* name, int64_t value) {
  return InRange(layer, name, value, 1, kMaxGridSide);
}

// What the two position-sensitive layers have in common.
template <typename Param>
RoiGeometry PositionSensitive(const LayerParameter& layer, const Param& p, RoiPooling kind) {
  RoiGeometry g;
  g.kind = kind;
  g.spatial_scale = p.spatial_scale();
  g.outputs = InRange(layer, "output_dim", p.output_dim(), 1, INT_MAX);
  g.pooled_height = g.pooled_width = g.group_size = GridSide(layer, "group_size", p.group_size());
  RequireCountable(layer, "one pixel of the data", {g.outputs, g.group_size, g.group_size});
  return g;
}

inline void RequireTwoBottoms(const LayerParameter& layer, int bottoms) {
  Require(bottoms == 2, layer, "takes 2 bottoms (data and rois), got ", bottoms);
}

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_ROI_POOLING_SETTINGS_HPP_
