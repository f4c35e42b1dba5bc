#include "caffe/layers/smooth_l1_loss_layer.hpp"

#include <algorithm>

#include "caffe/dcn/layer_checks.hpp"

namespace caffe {
namespace {

// Below this, waking threads costs more than it saves.
constexpr int kParallelCount = 1 << 14;

template <typename Dtype>
class Terms {
 public:
  explicit Terms(const vector<Blob<Dtype>*>& bottom) {
    for (size_t i = 0; i < bottom.size(); ++i) {
      if (bottom[i]->count() > 0) values_[i] = bottom[i]->cpu_data();
    }
  }

  Dtype Inside(int i) const { return values_[2] ? values_[2][i] : 1; }
  Dtype Outside(int i) const { return values_[3] ? values_[3][i] : 1; }
  Dtype Error(int i) const { return Inside(i) * (values_[0][i] - values_[1][i]); }

 private:
  const Dtype* values_[4] = {};
};

}  // namespace

template <typename Dtype>
void SmoothL1LossLayer<Dtype>::CheckBlobCounts(const Blobs& bottom, const Blobs& top) {
  dcn::RequireBottoms(this->layer_param_, bottom, 2, 4,
                      "prediction, target, inside weights and outside weights");
  dcn::RequireNewTops(this->layer_param_, bottom, top, 1, 1);
}

template <typename Dtype>
void SmoothL1LossLayer<Dtype>::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  LossLayer<Dtype>::LayerSetUp(bottom, top);
  const SmoothL1LossParameter& p = this->layer_param_.smooth_l1_loss_param();
  const Dtype sigma = dcn::Positive(this->layer_param_, "sigma", p.sigma());
  function_.sigma2 = sigma * sigma;
  if (p.has_normalizer()) dcn::Positive(this->layer_param_, "normalizer", p.normalizer());
}

template <typename Dtype>
void SmoothL1LossLayer<Dtype>::Reshape(const Blobs& bottom, const Blobs& top) {
  for (size_t i = 1; i < bottom.size(); ++i) {
    dcn::RequireLike(this->layer_param_, "the target and weights", *bottom[i], *bottom[0]);
  }
  const SmoothL1LossParameter& p = this->layer_param_.smooth_l1_loss_param();
  normalizer_ = p.has_normalizer() ? p.normalizer() : std::max(dcn::RowCount(*bottom[0]), 1);
  top[0]->Reshape(vector<int>());
}

template <typename Dtype>
void SmoothL1LossLayer<Dtype>::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const Terms<Dtype> terms(bottom);
  const int count = bottom[0]->count();
  double sum = 0;
#pragma omp parallel for reduction(+ : sum) if (count > kParallelCount)
  for (int i = 0; i < count; ++i) sum += terms.Outside(i) * function_.Value(terms.Error(i));
  top[0]->mutable_cpu_data()[0] = sum / normalizer_;
}

template <typename Dtype>
void SmoothL1LossLayer<Dtype>::Backward_cpu(const Blobs& top, const vector<bool>& propagate_down,
                                            const Blobs& bottom) {
  const Terms<Dtype> terms(bottom);
  const int count = bottom[0]->count();
  for (size_t b = 0; b < bottom.size() && count > 0; ++b) {
    if (!propagate_down[b]) continue;
    const Dtype sign = b == 0 ? 1 : b == 1 ? -1 : 0;  // the weights count as constants
    const Dtype scale = sign * top[0]->cpu_diff()[0] / normalizer_;
    Dtype* diff = bottom[b]->mutable_cpu_diff();
#pragma omp parallel for if (count > kParallelCount)
    for (int i = 0; i < count; ++i) {
      diff[i] = scale * terms.Outside(i) * terms.Inside(i) * function_.Slope(terms.Error(i));
    }
  }
}

INSTANTIATE_CLASS(SmoothL1LossLayer);
REGISTER_LAYER_CLASS(SmoothL1Loss);

}  // namespace caffe
