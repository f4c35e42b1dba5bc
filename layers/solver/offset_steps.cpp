#include "caffe/dcn/offset_steps.hpp"

#include <algorithm>

#include "caffe/dcn/layer_checks.hpp"
#include "caffe/kernels/offset_learning.hpp"

namespace caffe::dcn {
namespace {

constexpr float kMomentum = 0.9;

template <typename Dtype>
PredictorShape ShapeOf(const LayerParameter& layer, const Blob<Dtype>& input,
                       const Blob<Dtype>& weights) {
  const int outputs = weights.shape(0), channels = weights.shape(1), taps = weights.count(2);
  if (layer.type() == "InnerProduct") return {input.count() / channels, channels, 1, outputs, taps};
  return {input.shape(0), channels, input.count(2), outputs, taps};
}

}  // namespace

template <typename Dtype>
OffsetSteps<Dtype>::OffsetSteps(const Net<Dtype>& net, vector<shared_ptr<Blob<Dtype>>>& history) {
  const auto& learnable = net.learnable_params();
  for (size_t i = 0; i < net.layers().size(); ++i) {
    Layer<Dtype>& layer = *net.layers()[i];
    const LayerParameter& p = layer.layer_param();
    if (!p.has_offset_rate()) continue;
    const bool convolves = p.type() == "Convolution" && p.convolution_param().group() == 1 &&
                           p.convolution_param().axis() == 1;
    Require(
        convolves || (p.type() == "InnerProduct" && !p.inner_product_param().transpose()), p,
        "offset_rate is for a Convolution without groups, or an InnerProduct without transpose");
    const float rate = Positive(p, "offset_rate", p.offset_rate());
    for (size_t j = 0; j < layer.blobs().size(); ++j) {
      Blob<Dtype>* blob = layer.blobs()[j].get();
      // Of layers that share weights, only the first has its blobs listed.
      const size_t id = std::find(learnable.begin(), learnable.end(), blob) - learnable.begin();
      if (id == learnable.size() || net.params_lr()[id] == 0) continue;
      history.emplace_back(new Blob<Dtype>(blob->shape()));
      parameters_.push_back({&layer,
                             j == 0 ? net.bottom_vecs()[i][0] : nullptr,
                             blob,
                             rate * net.params_lr()[id],
                             history.back(),
                             {}});
    }
  }
}

template <typename Dtype>
void OffsetSteps<Dtype>::BeforePass() {
  if (passes_ == 0) return;
  for (Parameter& it : parameters_) {
    Dtype* diff = it.blob->mutable_cpu_diff();
    it.earlier.assign(diff, diff + it.blob->count());
    std::fill_n(diff, it.blob->count(), 0);
  }
}

template <typename Dtype>
void OffsetSteps<Dtype>::AfterPass() {
  for (Parameter& it : parameters_) {
    Dtype* diff = it.blob->mutable_cpu_diff();
    if (!it.input) {
      ToUnitStep(it.blob->count(), diff);
    } else if (it.input->count()) {
      ToUnitStep(ShapeOf(it.layer->layer_param(), *it.input, *it.blob), it.input->cpu_data(), diff);
    }
    for (size_t i = 0; i < it.earlier.size(); ++i) diff[i] += it.earlier[i];
    it.earlier.clear();
  }
  ++passes_;
}

template <typename Dtype>
void OffsetSteps<Dtype>::Apply(Dtype share) {
  if (passes_ == 0) AfterPass();  // the user ran the passes, and then apply_update
  const Dtype fresh = (1 - kMomentum) / passes_;
  for (Parameter& it : parameters_) {
    Dtype *values = it.blob->mutable_cpu_data(), *diff = it.blob->mutable_cpu_diff(),
          *momentum = it.momentum->mutable_cpu_data();
    const Dtype rate = share * it.rate;
    const int count = it.blob->count();
#pragma omp parallel for simd if (parallel : count > 1 << 16)
    for (int i = 0; i < count; ++i) {
      momentum[i] = kMomentum * momentum[i] + fresh * diff[i];
      values[i] -= rate * momentum[i];
      diff[i] = 0;
    }
  }
  passes_ = 0;
}

template class OffsetSteps<float>;
template class OffsetSteps<double>;

}  // namespace caffe::dcn
