#include "caffe/layers/base_roi_pooling_layer.hpp"

#include <algorithm>
#include <cmath>

#include "caffe/dcn/forward_only_layer.hpp"
#include "caffe/dcn/layer_checks.hpp"

namespace caffe {

using dcn::Require;
using dcn::ShapeText;

template <typename Dtype>
void BaseRoiPoolingLayer<Dtype>::CheckBlobCounts(const Blobs& bottom, const Blobs& top) {
  dcn::RequireNewTops(this->layer_param_, bottom, top, 1, 1);
}

template <typename Dtype>
void BaseRoiPoolingLayer<Dtype>::LayerSetUp(const Blobs& bottom, const Blobs& /*top*/) {
  geometry_ = ReadGeometry(bottom.size());
  dcn::Positive(this->layer_param_, "spatial_scale", geometry_.spatial_scale);
  pull_ = Pull(this->layer_param_, this->layer_param_.deformable_psroi_pooling_param().pull());
}

template <typename Dtype>
void BaseRoiPoolingLayer<Dtype>::Reshape(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  const Blob<Dtype>&data = *bottom[0], &rois = *bottom[1];
  dcn::RequireMaps(layer, data.shape());
  dcn::RoiGeometry g = geometry_;
  if (g.kind == dcn::RoiPooling::kMax) g.outputs = data.shape(1);
  Require(data.shape(1) == g.channels(), layer,
          "the data must have output_dim x group_size^2 = ", g.channels(), " channels, got ",
          data.shape(1));
  dcn::RequireRowsOfFive(layer, "the rois", rois);
  g.batch = data.shape(0);
  g.height = data.shape(2);
  g.width = data.shape(3);
  g.rois = rois.shape(0);

  if (bottom.size() == 3) {
    const vector<int>& shape = bottom[2]->shape();
    g.offset_classes = shape.size() == 4 ? std::max(shape[1] / 2, 1) : 1;
    Require(shape == vector<int>{g.rois, 2 * g.offset_classes, g.part_size, g.part_size} &&
                g.outputs % g.offset_classes == 0,
            layer, "the offset must have shape (", g.rois, ", 2 x a divisor of output_dim ",
            g.outputs, ", ", g.part_size, ", ", g.part_size, "), got ", ShapeText(shape));
  }
  dcn::ReshapeTop(layer, top[0], {g.rois, g.outputs, g.pooled_height, g.pooled_width});
  geometry_ = g;
}

template <typename Dtype>
void BaseRoiPoolingLayer<Dtype>::ForwardOn(Device<Dtype> device, const Blobs& bottom,
                                           const Blobs& top) {
  if (geometry_.rois == 0) return;
  DCN_KERNEL(device, RoiPoolingForward)(geometry_, CheckedInputs(device, bottom),
                                        device.mutable_data(top[0]));
}

template <typename Dtype>
void BaseRoiPoolingLayer<Dtype>::BackwardOn(Device<Dtype> device, const Blobs& top,
                                            const vector<bool>& propagate_down,
                                            const Blobs& bottom) {
  if (propagate_down[1]) dcn::ClearDiff(bottom[1]);
  if (geometry_.rois == 0) {
    if (propagate_down[0]) dcn::ClearDiff(bottom[0]);
    return;
  }
  const auto diff = [&](size_t i) {
    return i < bottom.size() && propagate_down[i] ? device.mutable_diff(bottom[i]) : nullptr;
  };
  DCN_KERNEL(device, RoiPoolingBackward)(geometry_, CheckedInputs(device, bottom),
                                         device.diff(top[0]), diff(0), diff(2));
  if (bottom.size() == 3 && propagate_down[2] && (pull_ || watched)) {
    summary = dcn::PullBack<Dtype>(geometry_, bottom[1]->cpu_data(), bottom[2]->cpu_data(), pull_,
                                   bottom[2]->mutable_cpu_diff());
  }
}

template <typename Dtype>
dcn::RoiInputs<Dtype> BaseRoiPoolingLayer<Dtype>::CheckedInputs(Device<Dtype> device,
                                                                const Blobs& bottom) const {
  const Dtype* rois = bottom[1]->cpu_data();
  for (int i = 0; i < geometry_.rois; ++i) {
    const Dtype image = rois[5 * i];
    Require(image >= 0 && image < geometry_.batch && image == std::floor(image), this->layer_param_,
            "roi ", i, " must start with an image index from 0 to ", geometry_.batch - 1, ", got ",
            image);
  }
  return {device.data(bottom[0]), device.data(bottom[1]),
          bottom.size() == 3 ? device.data(bottom[2]) : nullptr};
}

INSTANTIATE_CLASS(BaseRoiPoolingLayer);

}  // namespace caffe
