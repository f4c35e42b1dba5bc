#include "layer_passes.hpp"

#include <algorithm>

#include "caffe/dcn/errors.hpp"
#include "caffe/kernels/convolution.hpp"
#include "caffe/kernels/pooling.hpp"
#include "caffe/kernels/softmax.hpp"
#include "caffe/layers/base_conv_layer.hpp"
#include "caffe/layers/pooling_layer.hpp"
#include "caffe/layers/softmax_loss_layer.hpp"

namespace caffe::dcn {
namespace {

// The next three are never made. They derive only to read what the stock layers have worked out,
// so that no rule of Caffe's is written a second time.
struct ConvSettings : BaseConvolutionLayer<float> {
  // For a deconvolution: that of the convolution which takes its top to its bottom.
  static ConvGeometry Of(const Node& n) {
    const auto& layer = static_cast<const BaseConvolutionLayer<float>&>(n.layer);
    const bool reversed = n.op == Op::kDeconvolution;
    const Blob<float>&in = reversed ? *n.top[0] : *n.bottom[0],
          &out = reversed ? *n.bottom[0] : *n.top[0];
    const auto axis = [&](int i) {
      return ConvAxis{in.shape(2 + i), (layer.*&ConvSettings::kernel_shape_).cpu_data()[i],
                      (layer.*&ConvSettings::stride_).cpu_data()[i],
                      (layer.*&ConvSettings::pad_).cpu_data()[i],
                      (layer.*&ConvSettings::dilation_).cpu_data()[i]};
    };
    return {.batch = in.shape(0),
            .channels = in.shape(1),
            .outputs = out.shape(1),
            .groups = layer.*&ConvSettings::group_,
            .y = axis(0),
            .x = axis(1)};
  }
};

struct PoolingSettings : PoolingLayer<float> {
  static PoolingGeometry Of(const Node& n) {
    using Self = PoolingSettings;
    const auto& layer = static_cast<const PoolingLayer<float>&>(n.layer);
    const Blob<float>&in = *n.bottom[0], &out = *n.top[0];
    return {layer.layer_param().pooling_param().pool() == PoolingParameter::AVE,
            in.count(0, 2),
            {in.height(), out.height(), layer.*&Self::kernel_h_, layer.*&Self::stride_h_,
             layer.*&Self::pad_h_},
            {in.width(), out.width(), layer.*&Self::kernel_w_, layer.*&Self::stride_w_,
             layer.*&Self::pad_w_}};
  }
};

struct LossSettings : SoftmaxWithLossLayer<float> {
  static float Normalizer(const Node& n, int counted) {
    auto& layer = static_cast<SoftmaxWithLossLayer<float>&>(n.layer);
    return (layer.*&LossSettings::get_normalizer)(layer.*&LossSettings::normalization_, counted);
  }
};

Planes SoftmaxPlanes(const Node& n) {
  const int axis = n.layer.layer_param().softmax_param().axis();
  return PlanesOf(*n.bottom[0], n.bottom[0]->CanonicalAxisIndex(axis));
}

float RunSoftmaxLoss(const Node& n, float* diff) {
  const LayerParameter& layer = n.layer.layer_param();
  const Planes planes = SoftmaxPlanes(n);
  const bool ignores = layer.loss_param().has_ignore_label();
  const int ignored = layer.loss_param().ignore_label();
  const float* given = n.bottom[1]->cpu_data();
  vector<int> labels(n.bottom[1]->count(), -1);
  int counted = 0;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (ignores && int(given[i]) == ignored) continue;
    if (!(given[i] > -1 && given[i] < planes.channels)) {
      Fail(layer, "labels must be from 0 to ", planes.channels - 1, ", got ", given[i]);
    }
    labels[i] = given[i];
    ++counted;
  }
  const float normalizer = LossSettings::Normalizer(n, counted);
  return SoftmaxLoss(planes, n.bottom[0]->cpu_data(), labels.data(),
                     n.top[0]->cpu_diff()[0] / normalizer, diff) /
         normalizer;
}

// Where the bias applies: the top's last axis for InnerProduct, and otherwise its channels.
Planes BiasPlanes(const Node& n) {
  return PlanesOf(*n.top[0], n.op == Op::kInnerProduct ? n.top[0]->num_axes() - 1 : 1);
}

void AddBias(const Node& n) {
  if (n.layer.blobs().size() < 2) return;
  float* top = n.top[0]->mutable_cpu_data();
  const Planes planes = BiasPlanes(n);
  const float* bias = n.parameter(1).cpu_data();
  if (planes.size > 1) return ApplyEpilogue(planes, top, {.shift = bias}, top);
  for (int row = 0; row < planes.batch; ++row, top += planes.channels) {
    for (int i = 0; i < planes.channels; ++i) top[i] += bias[i];
  }
}

struct InnerProduct {
  explicit InnerProduct(const Node& n)
      : n(n),
        rows(BiasPlanes(n).batch),
        outputs(BiasPlanes(n).channels),
        inputs(n.bottom[0]->count() / rows),
        transposed(n.layer.layer_param().inner_product_param().transpose()) {}

  void Forward() const {
    MultiplyMatrices({rows,
                      outputs,
                      inputs,
                      {n.bottom[0]->cpu_data()},
                      {n.parameter(0).cpu_data(), !transposed},
                      n.top[0]->mutable_cpu_data(),
                      false});
  }
  void ToData() const {
    MultiplyMatrices({rows,
                      inputs,
                      outputs,
                      {n.top[0]->cpu_diff()},
                      {n.parameter(0).cpu_data(), transposed},
                      n.bottom[0]->mutable_cpu_diff(),
                      false});
  }
  void ToWeights() const {
    const float *data = n.bottom[0]->cpu_data(), *top_diff = n.top[0]->cpu_diff();
    float* diff = n.parameter(0).mutable_cpu_diff();
    MultiplyMatrices(
        transposed ? MatrixProduct{inputs, outputs, rows, {data, true}, {top_diff}, diff, true}
                   : MatrixProduct{outputs, inputs, rows, {top_diff, true}, {data}, diff, true});
  }

  const Node& n;
  const int rows, outputs, inputs;
  const bool transposed;
};

void ToWeights(const Node& n) {
  if (n.op == Op::kInnerProduct) return InnerProduct(n).ToWeights();
  const float *data = n.bottom[0]->cpu_data(), *top_diff = n.top[0]->cpu_diff();
  if (n.op == Op::kDeconvolution) std::swap(data, top_diff);
  ConvWeightGradient(ConvSettings::Of(n), data, top_diff, n.parameter(0).mutable_cpu_diff());
}

void ToData(const Node& n) {
  if (n.op == Op::kInnerProduct) return InnerProduct(n).ToData();
  const float *top_diff = n.top[0]->cpu_diff(), *weight = n.parameter(0).cpu_data();
  float* diff = n.bottom[0]->mutable_cpu_diff();
  if (n.op == Op::kConvolution)
    return ConvDataGradient(ConvSettings::Of(n), top_diff, weight, diff);
  ConvForward(ConvSettings::Of(n), top_diff, weight, {}, diff);
}

void SumTopDiffs(const Node& n) {
  const Planes planes{1, 1, n.bottom[0]->count()};
  float* diff = n.bottom[0]->mutable_cpu_diff();
  const float* sum = n.top[0]->cpu_diff();
  if (n.top.size() == 1) ApplyEpilogue(planes, sum, {}, diff);
  for (size_t i = 1; i < n.top.size(); ++i, sum = diff) {
    ApplyEpilogue(planes, sum, {.addend = n.top[i]->cpu_diff()}, diff);
  }
}

}  // namespace

Planes PlanesOf(const Blob<float>& blob, int axis) {
  if (axis >= blob.num_axes()) return {1, 1, blob.count()};
  return {blob.count(0, axis), blob.shape(axis), blob.count(axis + 1)};
}

void ForwardConvolution(const Node& n, const Epilogue& epilogue, Blob<float>& out) {
  ConvForward(ConvSettings::Of(n), n.bottom[0]->cpu_data(), n.parameter(0).cpu_data(), epilogue,
              out.mutable_cpu_data());
}

float ForwardLayer(const Node& n) {
  switch (n.op) {
    case Op::kDeconvolution:
      ConvDataGradient(ConvSettings::Of(n), n.bottom[0]->cpu_data(), n.parameter(0).cpu_data(),
                       n.top[0]->mutable_cpu_data());
      AddBias(n);
      return 0;
    case Op::kInnerProduct:
      InnerProduct(n).Forward();
      AddBias(n);
      return 0;
    case Op::kPooling:
      PoolingForward(PoolingSettings::Of(n), n.bottom[0]->cpu_data(), n.top[0]->mutable_cpu_data());
      return 0;
    case Op::kSoftmax:
      Softmax(SoftmaxPlanes(n), n.bottom[0]->cpu_data(), n.top[0]->mutable_cpu_data());
      return 0;
    case Op::kSoftmaxLoss: {
      const float loss = n.top[0]->mutable_cpu_data()[0] = RunSoftmaxLoss(n, nullptr);
      return n.layer.loss(0) ? loss * n.top[0]->cpu_diff()[0] : 0;
    }
    default:
      return n.layer.Forward(n.bottom, n.top);
  }
}

void BackwardLayer(const Node& n) {
  switch (n.op) {
    case Op::kConvolution:
    case Op::kDeconvolution:
    case Op::kInnerProduct:
      if (n.layer.param_propagate_down(1)) {
        AddBiasGradient(BiasPlanes(n), n.top[0]->cpu_diff(), n.parameter(1).mutable_cpu_diff());
      }
      if (n.layer.param_propagate_down(0)) ToWeights(n);
      if (n.propagate_down[0]) ToData(n);
      return;
    case Op::kPooling:
      if (!n.propagate_down[0]) return;
      return PoolingBackward(PoolingSettings::Of(n), n.bottom[0]->cpu_data(), n.top[0]->cpu_diff(),
                             n.bottom[0]->mutable_cpu_diff());
    case Op::kSplit:
      if (n.propagate_down[0]) SumTopDiffs(n);
      return;
    case Op::kSoftmaxLoss:
      Require(!n.propagate_down[1], n.layer.layer_param(),
              "the labels have no gradient; set propagate_down: false for them");
      if (n.propagate_down[0]) RunSoftmaxLoss(n, n.bottom[0]->mutable_cpu_diff());
      return;
    default:
      n.layer.Backward(n.top, n.propagate_down, n.bottom);
  }
}

}  // namespace caffe::dcn
