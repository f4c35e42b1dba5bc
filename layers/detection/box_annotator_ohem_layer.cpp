#include <algorithm>
#include <cmath>
#include <limits>

#include "caffe/kernels/box_overlaps.hpp"
#include "caffe/layers/detection_layers.hpp"
#include "inputs.hpp"

namespace caffe {
namespace {

enum Bottom { kScores, kPredicted, kLabels, kTargets, kWeights };

}  // namespace

template <typename Dtype>
void BoxAnnotatorOHEMLayer<Dtype>::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  dcn::RequireBottoms(layer, bottom, 5, 5, "scores, deltas, labels, targets and weights");
  dcn::RequireNewTops(layer, bottom, top, 2, 2);
  dcn::InRange(layer, "roi_per_img", layer.box_annotator_ohem_param().roi_per_img(), 1, INT_MAX);
}

template <typename Dtype>
void BoxAnnotatorOHEMLayer<Dtype>::Reshape(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  const int rois = bottom[kLabels]->count();
  for (const Bottom i : {kScores, kPredicted}) {
    dcn::Require(bottom[i]->num_axes() >= 2 && bottom[i]->shape(0) == rois, layer,
                 "scores and deltas must have a row for each of the ", rois, " labels, got ",
                 dcn::ShapeText(bottom[i]->shape()));
  }
  dcn::RequireLike(layer, "the targets", *bottom[kTargets], *bottom[kPredicted]);
  dcn::RequireLike(layer, "the weights", *bottom[kWeights], *bottom[kPredicted]);
  dcn::ReshapeTop(layer, top[0], bottom[kLabels]->shape());
  dcn::ReshapeTop(layer, top[1], bottom[kWeights]->shape());
}

template <typename Dtype>
Dtype BoxAnnotatorOHEMLayer<Dtype>::Loss(const Blobs& bottom, int roi) const {
  const auto row = [&](Bottom i) { return bottom[i]->cpu_data() + roi * bottom[i]->count(1); };
  const int classes = bottom[kScores]->count(1);
  const Dtype label = bottom[kLabels]->cpu_data()[roi];
  if (label == this->layer_param_.box_annotator_ohem_param().ignore_label()) return -1;
  dcn::Require(label >= 0 && label < classes, this->layer_param_, "label ", roi,
               " must be from 0 to ", classes - 1, ", got ", label);

  const Dtype* scores = row(kScores);
  const Dtype highest = *std::max_element(scores, scores + classes);
  Dtype sum = 0;
  for (int i = 0; i < classes; ++i) sum += std::exp(scores[i] - highest);
  Dtype loss = std::log(sum) + highest - scores[int(label)];

  const Dtype *predicted = row(kPredicted), *targets = row(kTargets), *weights = row(kWeights);
  for (int i = 0; i < bottom[kWeights]->count(1); ++i) {
    loss += weights[i] * dcn::SmoothL1<Dtype>().Value(predicted[i] - targets[i]);
  }
  // Dropping these would hide a divergence from the solver.
  return std::isnan(loss) ? std::numeric_limits<Dtype>::infinity() : loss;
}

template <typename Dtype>
void BoxAnnotatorOHEMLayer<Dtype>::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const BoxAnnotatorOHEMParameter& p = this->layer_param_.box_annotator_ohem_param();
  vector<Dtype> losses(bottom[kLabels]->count());
  for (size_t roi = 0; roi < losses.size(); ++roi) losses[roi] = Loss(bottom, roi);

  Dtype *labels = dcn::Filled(top[0], p.ignore_label()), *weights = dcn::Filled(top[1], 0);
  const int columns = bottom[kWeights]->count(1);
  for (const int roi : dcn::Best(losses.data(), losses.size(), p.roi_per_img())) {
    labels[roi] = bottom[kLabels]->cpu_data()[roi];
    std::copy_n(bottom[kWeights]->cpu_data() + roi * columns, columns, weights + roi * columns);
  }
}

INSTANTIATE_CLASS(BoxAnnotatorOHEMLayer);
REGISTER_LAYER_CLASS(BoxAnnotatorOHEM);

}  // namespace caffe
