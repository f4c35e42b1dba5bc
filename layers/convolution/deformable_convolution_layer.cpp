#include "caffe/layers/deformable_convolution_layer.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <string>

#include "caffe/dcn/layer_checks.hpp"
#include "caffe/filler.hpp"

namespace caffe {
namespace {

using dcn::Require;
using dcn::RequireCountable;

// Keeps every sum of a size, a pad and a tap position within an int.
constexpr int kMaxSetting = 1 << 24;

int InRange(const LayerParameter& layer, const string& name, uint32_t value, int least) {
  return dcn::InRange(layer, name, value, least, kMaxSetting);
}

// The (height, width) of a setting that is given as a list, or as name_h and name_w.
std::array<int, 2> PerAxis(const LayerParameter& layer, const string& name, uint32_t least,
                           const google::protobuf::RepeatedField<uint32_t>& list,
                           bool by_axis = false, uint32_t height = 0, uint32_t width = 0) {
  if (by_axis) {
    const string stem = name.substr(0, name.find('_'));
    Require(list.empty(), layer, "give ", name, " or ", stem, "_h and ", stem, "_w, not both");
    return {InRange(layer, stem + "_h", height, least), InRange(layer, stem + "_w", width, least)};
  }
  Require(list.size() <= 2, layer, name, " takes 1 or 2 values, got ", list.size());
  if (list.empty()) return {int(least), int(least)};
  return {InRange(layer, name, list[0], least), InRange(layer, name, list[list.size() - 1], least)};
}

// All of the geometry that the prototxt fixes.
dcn::ConvGeometry ReadGeometry(const LayerParameter& layer) {
  const DeformableConvolutionParameter& p = layer.deformable_convolution_param();
  Require(layer.has_deformable_convolution_param(), layer,
          "deformable_convolution_param is missing");
  Require(p.axis() == 1 || p.axis() == -3, layer, "axis must be 1, got ", p.axis());
  const bool kernel_by_axis = p.has_kernel_h() || p.has_kernel_w();
  Require(kernel_by_axis || !p.kernel_size().empty(), layer, "kernel_size is missing");

  const auto kernel =
      PerAxis(layer, "kernel_size", 1, p.kernel_size(), kernel_by_axis, p.kernel_h(), p.kernel_w());
  const auto stride = PerAxis(layer, "stride", 1, p.stride(), p.has_stride_h() || p.has_stride_w(),
                              p.stride_h(), p.stride_w());
  const auto pad =
      PerAxis(layer, "pad", 0, p.pad(), p.has_pad_h() || p.has_pad_w(), p.pad_h(), p.pad_w());
  const auto dilation = PerAxis(layer, "dilation", 1, p.dilation());

  dcn::ConvGeometry g;
  g.outputs = InRange(layer, "num_output", p.num_output(), 1);
  g.groups = InRange(layer, "group", p.group(), 1);
  g.deformable_groups = InRange(layer, "deformable_group", p.deformable_group(), 1);
  g.y = {0, kernel[0], stride[0], pad[0], dilation[0]};
  g.x = {0, kernel[1], stride[1], pad[1], dilation[1]};
  g.border = p.border() == p.ZERO_PAD ? dcn::Border::kZeroPad : dcn::Border::kOriginal2017;
  Require(g.outputs % g.groups == 0, layer, "num_output must be a multiple of group ", g.groups,
          ", got ", g.outputs);
  return g;
}

}  // namespace

template <typename Dtype>
void DeformableConvolutionLayer<Dtype>::CheckBlobCounts(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  Require(bottom.size() == 2 || bottom.size() == 3, layer,
          "takes 2 or 3 bottoms (data, offset and optionally mask), got ", bottom.size());
  dcn::RequireNewTops(layer, bottom, top, 1, 1);
}

template <typename Dtype>
void DeformableConvolutionLayer<Dtype>::LayerSetUp(const Blobs& bottom, const Blobs& /*top*/) {
  const LayerParameter& layer = this->layer_param_;
  dcn::ConvGeometry& g = geometry_ = ReadGeometry(layer);
  dcn::RequireMaps(layer, bottom[0]->shape());
  g.channels = bottom[0]->shape(1);
  Require(g.channels % g.groups == 0, layer, "the data's channels must be a multiple of group ",
          g.groups, ", got ", g.channels);
  const DeformableConvolutionParameter& p = layer.deformable_convolution_param();
  Require(g.channels % g.deformable_groups == 0, layer,
          "the data's channels must be a multiple of deformable_group ", g.deformable_groups,
          p.has_deformable_group() ? "" : " (the default)", ", got ", g.channels);
  pull_ = Pull(layer, p.pull());
  RequireCountable(layer, "one pixel's offsets", {2, g.deformable_groups, g.y.kernel, g.x.kernel});

  const auto shapes = ParameterShapes();
  RequireCountable(layer, "the weights", shapes[0]);
  if (this->blobs_.empty()) {
    for (size_t i = 0; i < shapes.size(); ++i) {
      this->blobs_.emplace_back(new Blob<Dtype>(shapes[i]));
      const FillerParameter& filler = i == 0 ? p.weight_filler() : p.bias_filler();
      std::unique_ptr<Filler<Dtype>>(GetFiller<Dtype>(filler))->Fill(this->blobs_[i].get());
    }
  }
  Require(size_t(layer.param_size()) <= shapes.size(), layer, "takes at most ", shapes.size(),
          " param blocks, got ", layer.param_size());
  this->param_propagate_down_.resize(shapes.size(), true);
}

template <typename Dtype>
void DeformableConvolutionLayer<Dtype>::Reshape(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  const Blob<Dtype>& data = *bottom[0];
  dcn::RequireMaps(layer, data.shape());
  dcn::ConvGeometry g = geometry_;
  Require(data.shape(1) == g.channels, layer, "the data must have ", g.channels, " channels, got ",
          data.shape(1));
  g.batch = data.shape(0);
  g.y.input = data.shape(2);
  g.x.input = data.shape(3);
  Require(g.y.padded() >= g.y.span() && g.x.padded() >= g.x.span(), layer,
          "the padded data must be at least as large as the dilated kernel, ", g.y.span(), " x ",
          g.x.span(), ", got ", g.y.padded(), " x ", g.x.padded());

  const auto output_shape = [&](int channels) {
    return vector<int>{g.batch, channels, g.y.output(), g.x.output()};
  };
  const int fields = g.deformable_groups * g.taps();
  dcn::RequireShape(
      layer, "the offset (N, 2 x deformable_group x kernel area, output height, output width)",
      *bottom[1], output_shape(2 * fields));
  if (bottom.size() == 3) {
    dcn::RequireShape(layer,
                      "the mask (N, deformable_group x kernel area, output height, output width)",
                      *bottom[2], output_shape(fields));
  }
  // Checked on every pass because pycaffe can reshape parameters too.
  const auto shapes = ParameterShapes();
  Require(this->blobs_.size() == shapes.size(), layer, "must have ", shapes.size(),
          " parameter blobs, got ", this->blobs_.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    dcn::RequireShape(layer, i == 0 ? "the weights" : "the bias", *this->blobs_[i], shapes[i]);
  }
  dcn::ReshapeTop(layer, top[0], output_shape(g.outputs));
  geometry_ = g;
}

template <typename Dtype>
void DeformableConvolutionLayer<Dtype>::ForwardOn(Device<Dtype> device, const Blobs& bottom,
                                                  const Blobs& top) {
  if (geometry_.batch == 0) return;
  DCN_KERNEL(device, DeformableConvForward)(geometry_, Operands(device, bottom),
                                            device.mutable_data(top[0]));
}

template <typename Dtype>
void DeformableConvolutionLayer<Dtype>::BackwardOn(Device<Dtype> device, const Blobs& top,
                                                   const vector<bool>& propagate_down,
                                                   const Blobs& bottom) {
  if (geometry_.batch == 0) return;
  const auto bottom_diff = [&](size_t i) {
    return i < bottom.size() && propagate_down[i] ? device.mutable_diff(bottom[i]) : nullptr;
  };
  const auto parameter_diff = [&](size_t i) {
    const bool wanted = i < this->blobs_.size() && this->param_propagate_down(i);
    return wanted ? device.mutable_diff(this->blobs_[i].get()) : nullptr;
  };
  DCN_KERNEL(device, DeformableConvBackward)(
      geometry_, Operands(device, bottom), device.diff(top[0]),
      {bottom_diff(0), bottom_diff(1), bottom_diff(2), parameter_diff(0), parameter_diff(1)});
  if (propagate_down[1] && (pull_ || watched)) {
    summary = dcn::PullBack<Dtype>(geometry_, bottom[1]->cpu_data(), pull_,
                                   bottom[1]->mutable_cpu_diff());
  }
}

template <typename Dtype>
void DeformableConvolutionLayer<Dtype>::ToProto(LayerParameter* param, bool write_diff) {
  Layer<Dtype>::ToProto(param, write_diff);
  // Even the default, to tell our snapshots from those of older ports.
  DeformableConvolutionParameter& settings = *param->mutable_deformable_convolution_param();
  settings.set_border(settings.border());
}

template <typename Dtype>
vector<vector<int>> DeformableConvolutionLayer<Dtype>::ParameterShapes() const {
  const dcn::ConvGeometry& g = geometry_;
  vector<vector<int>> shapes{{g.outputs, g.channels_per_group(), g.y.kernel, g.x.kernel}};
  if (this->layer_param_.deformable_convolution_param().bias_term()) shapes.push_back({g.outputs});
  return shapes;
}

template <typename Dtype>
dcn::ConvOperands<const Dtype> DeformableConvolutionLayer<Dtype>::Operands(
    Device<Dtype> device, const Blobs& bottom) const {
  return {.data = device.data(bottom[0]),
          .offset = device.data(bottom[1]),
          .mask = bottom.size() == 3 ? device.data(bottom[2]) : nullptr,
          .weight = device.data(this->blobs_[0].get()),
          .bias = this->blobs_.size() == 2 ? device.data(this->blobs_[1].get()) : nullptr};
}

INSTANTIATE_CLASS(DeformableConvolutionLayer);
REGISTER_LAYER_CLASS(DeformableConvolution);

}  // namespace caffe
