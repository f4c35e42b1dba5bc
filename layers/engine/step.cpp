#include "step.hpp"

#include <algorithm>
#include <cmath>

#include "layer_passes.hpp"

namespace caffe::dcn {
namespace {

const float* OrNull(const vector<float>& values) {
  return values.empty() ? nullptr : values.data();
}

float* DiffIfWanted(const Node& n, int bottom) {
  return n.needs_backward && n.propagate_down[bottom] ? n.bottom[bottom]->mutable_cpu_diff()
                                                      : nullptr;
}

}  // namespace

Step::Step(const Node* first, const Node* end,
           const std::function<bool(const Blob<float>*)>& hidden)
    : begin_(first), end_(first) {
  const auto next_is = [&](Op op) {
    if (end_ == end || end_->op != op) return false;
    return end_ == begin_ || end_->layer.layer_param().propagate_down_size() == 0;
  };
  const auto joins = [&] { return end_ == begin_ || (end_->in_place() && end_->top[0] == out()); };

  if (next_is(Op::kConvolution)) convolution_ = end_++;
  while (next_is(Op::kAffine) && joins()) {
    ++affines_;
    // Its top's gradient must pass through the later layers alone.
    if (!end_++->in_place()) return;
  }
  if (next_is(Op::kSum) && end_ == begin_) {
    sum_ = end_++;
  } else if (next_is(Op::kSum) && convolution_ && hidden(out()) &&
             std::count(end_->bottom.begin(), end_->bottom.end(), out()) == 1) {
    unwritten_ = out();
    addend_ = end_->bottom[0] == out();
    sum_ = end_++;
  }
  if (next_is(Op::kRelu) && joins()) relu_ = end_++;
  if (end_ == begin_) ++end_;
}

bool Step::has_empty_blob() const {
  const auto empty = [](const Blob<float>* blob) { return blob->count() == 0; };
  return std::any_of(begin_->bottom.begin(), begin_->bottom.end(), empty) ||
         std::any_of(begin_->top.begin(), begin_->top.end(), empty);
}

// Folded on every call, because pycaffe may have edited the parameters since the last.
Step::Affine Step::FoldAffines() const {
  Affine folded;
  if (convolution_ && convolution_->layer.blobs().size() > 1) {
    const Blob<float>& bias = convolution_->parameter(1);
    folded.shift.assign(bias.cpu_data(), bias.cpu_data() + bias.count());
  }
  for (const Node* n = begin_; n != end_; ++n) {
    if (n->op != Op::kAffine) continue;
    const int channels = n->top[0]->shape(1), blobs = n->layer.blobs().size();
    folded.scale.resize(channels, 1);
    folded.shift.resize(channels, 0);
    const float* first = n->parameter(0).cpu_data();
    const float* second = blobs > 1 ? n->parameter(1).cpu_data() : nullptr;
    if (blobs == 3) {  // BatchNorm: sums of means and of variances, and their weight
      const float weight = n->parameter(2).cpu_data()[0], share = weight ? 1 / weight : 0;
      const float eps = n->layer.layer_param().batch_norm_param().eps();
      for (int c = 0; c < channels; ++c) {
        const float gain = 1 / std::sqrt(second[c] * share + eps);
        folded.scale[c] *= gain;
        folded.shift[c] = (folded.shift[c] - first[c] * share) * gain;
      }
    } else {
      for (int c = 0; c < channels; ++c) {
        folded.scale[c] *= first[c];
        folded.shift[c] = folded.shift[c] * first[c] + (second ? second[c] : 0);
      }
    }
  }
  return folded;
}

float Step::Forward() const {
  if (has_empty_blob()) {
    float loss = 0;
    for (const Node& n : *this) loss += n.layer.Forward(n.bottom, n.top);
    return loss;
  }
  if (!fused()) return ForwardLayer(*begin_);

  const Affine affine = FoldAffines();
  const Epilogue epilogue{OrNull(affine.scale), OrNull(affine.shift),
                          sum_ ? sum_->bottom[addend_]->cpu_data() : nullptr, relu_ != nullptr};
  if (convolution_) {
    ForwardConvolution(*convolution_, epilogue, *out());
  } else {
    ApplyEpilogue(PlanesOf(*out()), begin_->bottom[0]->cpu_data(), epilogue,
                  out()->mutable_cpu_data());
  }
  return 0;
}

void Step::Backward() const {
  if (has_empty_blob()) {
    for (const Node* n = end_; n-- != begin_;)
      n->layer.Backward(n->top, n->propagate_down, n->bottom);
    return;
  }
  if (!fused()) return BackwardLayer(*begin_);

  if (end_[-1].needs_backward && (affines_ || sum_ || relu_)) {
    const Affine affine = FoldAffines();
    const Node& first = begin_[convolution_ != nullptr];  // the first that works value by value
    const bool rectifies = relu_ && relu_->propagate_down[0];
    ReverseEpilogue(
        PlanesOf(*out()),
        {.diff = out()->cpu_diff(),
         .rectified = rectifies ? relu_->bottom[0]->cpu_data() : nullptr,
         .scale = OrNull(affine.scale),
         .copies = {sum_ ? DiffIfWanted(*sum_, addend_) : nullptr,
                    sum_ && rectifies && !unwritten_ ? out()->mutable_cpu_diff() : nullptr},
         .scaled = DiffIfWanted(first, &first == sum_ ? 1 - addend_ : 0)});
  }
  if (convolution_) BackwardLayer(*convolution_);
}

}  // namespace caffe::dcn
