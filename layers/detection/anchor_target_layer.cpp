#include "caffe/layers/detection_layers.hpp"
#include "caffe/util/math_functions.hpp"
#include "inputs.hpp"

namespace caffe {

template <typename Dtype>
void AnchorTargetLayer<Dtype>::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  const AnchorTargetParameter& p = layer.anchor_target_param();
  dcn::RequireBottoms(layer, bottom, 3, 3, "scores, gt_boxes and im_info");
  dcn::RequireNewTops(layer, bottom, top, 3, 4);
  anchors_ = dcn::ReadAnchors<Dtype>(layer, p);
  deviations_ = dcn::ReadDeviations<Dtype>(layer, p.std());
  const int batch = dcn::InRange(layer, "batch_size", p.batch_size(), 1, 1 << 24);
  rules_ = {.foreground = dcn::Positive(layer, "fg_thresh", p.fg_thresh()),
            .background_low = 0,
            .background_high = dcn::Fraction(layer, "bg_thresh", p.bg_thresh()),
            .rescue_best = true,
            .most = batch,
            .most_foreground = int(batch * dcn::Fraction(layer, "fg_fraction", p.fg_fraction()))};
}

template <typename Dtype>
void AnchorTargetLayer<Dtype>::Reshape(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  dcn::FitAnchors(layer, *bottom[0], anchors_);
  const int shapes = anchors_.per_cell(), channels = bottom[0]->shape(1);
  dcn::Require(channels >= 2 * shapes && channels % shapes == 0, layer, "the scores must have ",
               shapes, " channels for each of 2 or more classes, got ", channels);
  dcn::RequireRowsOfFive(layer, "gt_boxes", *bottom[1]);
  dcn::RequireImageInfo(layer, *bottom[2]);
  top[0]->Reshape({1, 1, shapes * anchors_.height, anchors_.width});
  for (size_t i = 1; i < top.size(); ++i) {
    top[i]->Reshape({1, 4 * shapes, anchors_.height, anchors_.width});
  }
}

template <typename Dtype>
void AnchorTargetLayer<Dtype>::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  const AnchorTargetParameter& p = layer.anchor_target_param();
  const int classes = p.class_aware() ? bottom[0]->shape(1) / anchors_.per_cell() : 1 << 24;
  const auto objects = dcn::ReadObjects(layer, *bottom[1], classes);
  const auto image = dcn::ReadImageInfo(layer, *bottom[2], dcn::WholeMap(anchors_));

  vector<dcn::Box<Dtype>> candidates;
  vector<int> anchor_of;
  for (int i = 0; i < anchors_.count(); ++i) {
    const dcn::Box<Dtype> box = anchors_[i];
    const bool inside = box.x1 >= 0 && box.y1 >= 0 && box.x2 < image.width && box.y2 < image.height;
    if (inside || !p.inside_only()) candidates.push_back(box), anchor_of.push_back(i);
  }
  const auto drawn = dcn::SampleBoxes(candidates, objects, rules_, caffe_rng_rand());

  Dtype* labels = dcn::Filled(top[0], -1);
  Dtype *targets = dcn::Filled(top[1], 0), *weights = dcn::Filled(top[2], 0);
  Dtype* shares = top.size() > 3 ? dcn::Filled(top[3], 0) : nullptr;
  for (const auto [candidate, object] : drawn) {
    const int anchor = anchor_of[candidate];
    labels[anchor] = 0;
    if (object == dcn::kBackground) continue;
    labels[anchor] = p.class_aware() ? objects.labels[object] : 1;
    const auto deltas = dcn::Encode(candidates[candidate], objects.boxes[object]);
    for (int k = 0; k < 4; ++k) {
      const int index = anchors_.DeltaIndex(anchor, k);
      targets[index] = deltas[k] / deviations_[k];
      weights[index] = 1;
      if (shares) shares[index] = Dtype(1) / drawn.size();
    }
  }
}

INSTANTIATE_CLASS(AnchorTargetLayer);
REGISTER_LAYER_CLASS(AnchorTarget);

}  // namespace caffe
