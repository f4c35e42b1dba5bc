#include "caffe/layers/detection_layers.hpp"
#include "caffe/util/math_functions.hpp"
#include "inputs.hpp"

namespace caffe {

template <typename Dtype>
void ProposalTargetLayer<Dtype>::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  const ProposalTargetParameter& p = layer.proposal_target_param();
  dcn::RequireBottoms(layer, bottom, 2, 2, "rois and gt_boxes");
  dcn::RequireNewTops(layer, bottom, top, 4, 4);
  dcn::InRange(layer, "num_classes", p.num_classes(), 2, 1 << 16);
  deviations_ = dcn::ReadDeviations<Dtype>(layer, p.std());
  const int batch = dcn::InRange(layer, "batch_size", p.batch_size(), 0, 1 << 24);
  const int foreground = std::lround(batch * dcn::Fraction(layer, "fg_fraction", p.fg_fraction()));
  dcn::Require(batch || !p.has_fg_fraction(), layer,
               "batch_size 0 keeps all objects, so fg_fraction has no effect");
  rules_ = {.foreground = dcn::Positive(layer, "fg_thresh", p.fg_thresh()),
            .background_low = dcn::Fraction(layer, "bg_thresh_lo", p.bg_thresh_lo()),
            .background_high = p.fg_thresh(),
            .rescue_best = false,
            .most = batch ? batch : INT_MAX,
            .most_foreground = batch ? foreground : INT_MAX,
            .with_objects = true};
}

template <typename Dtype>
void ProposalTargetLayer<Dtype>::Reshape(const Blobs& bottom, const Blobs& top) {
  dcn::RequireRowsOfFive(this->layer_param_, "the rois", *bottom[0]);
  dcn::RequireRowsOfFive(this->layer_param_, "gt_boxes", *bottom[1]);
  ReshapeTops(top, 1);  // until the draw is made
}

template <typename Dtype>
void ProposalTargetLayer<Dtype>::ReshapeTops(const Blobs& top, int rois) const {
  const LayerParameter& layer = this->layer_param_;
  const ProposalTargetParameter& p = layer.proposal_target_param();
  top[0]->Reshape({rois, 5});
  top[1]->Reshape(vector<int>{rois});
  const int columns = 4 * (p.class_agnostic() ? 2 : p.num_classes());
  for (const int i : {2, 3}) dcn::ReshapeTop(layer, top[i], {rois, columns});
}

template <typename Dtype>
void ProposalTargetLayer<Dtype>::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  const ProposalTargetParameter& p = layer.proposal_target_param();
  const auto objects = dcn::ReadObjects(layer, *bottom[1], p.num_classes());
  auto candidates = dcn::ReadRois(layer, *bottom[0]);
  candidates.insert(candidates.end(), objects.boxes.begin(), objects.boxes.end());
  const auto drawn = dcn::SampleBoxes(candidates, objects, rules_, caffe_rng_rand());

  // Caffe's own layers abort on an empty blob, so one pixel of background stands in.
  ReshapeTops(top, std::max<int>(drawn.size(), 1));
  Dtype *rois = dcn::Filled(top[0], 0), *labels = dcn::Filled(top[1], 0);
  Dtype *targets = dcn::Filled(top[2], 0), *weights = dcn::Filled(top[3], 0);
  for (size_t row = 0; row < drawn.size(); ++row) {
    const auto [candidate, object] = drawn[row];
    candidates[candidate].Write(rois + 5 * row + 1);
    if (object == dcn::kBackground) continue;
    const int label = objects.labels[object];
    labels[row] = label;
    const auto deltas = dcn::Encode(candidates[candidate], objects.boxes[object]);
    const size_t first = row * top[2]->shape(1) + 4 * (p.class_agnostic() ? 1 : label);
    for (int k = 0; k < 4; ++k) {
      targets[first + k] = deltas[k] / deviations_[k];
      weights[first + k] = 1;
    }
  }
}

INSTANTIATE_CLASS(ProposalTargetLayer);
REGISTER_LAYER_CLASS(ProposalTarget);

}  // namespace caffe
