#include "node.hpp"

#include <algorithm>
#include <string>

namespace caffe::dcn {
namespace {

bool Learns(const Node& n) {
  for (size_t i = 0; i < n.layer.blobs().size(); ++i) {
    if (n.needs_backward && n.layer.param_propagate_down(i)) return true;
  }
  return false;
}

// Only the common form of each layer; any other keeps Caffe's code.
Op Classify(const Node& n) {
  const LayerParameter& p = n.layer.layer_param();
  const std::string type = n.layer.type();
  if (n.bottom.empty() || n.top.empty()) return Op::kOther;
  if (type == "SoftmaxWithLoss") return n.top.size() == 1 ? Op::kSoftmaxLoss : Op::kOther;
  for (size_t i = 0; i < n.top.size(); ++i) {
    if (n.layer.loss(i)) return Op::kOther;
  }
  if (type == "Split") return Op::kSplit;
  if (n.top.size() != 1) return Op::kOther;

  if (type == "Eltwise") {
    const auto& coeff = p.eltwise_param().coeff();
    const bool sums = p.eltwise_param().operation() == EltwiseParameter::SUM &&
                      std::count(coeff.begin(), coeff.end(), 1.f) == coeff.size();
    return sums && n.bottom.size() == 2 && !n.in_place() && n.top[0] != n.bottom[1] ? Op::kSum
                                                                                    : Op::kOther;
  }
  if (n.bottom.size() != 1) return Op::kOther;

  const int axes = n.bottom[0]->num_axes();
  if (type == "ReLU" && p.relu_param().negative_slope() == 0) return Op::kRelu;
  if (type == "BatchNorm" && axes >= 2) {
    const BatchNormParameter& norm = p.batch_norm_param();
    const bool fixed = norm.has_use_global_stats() ? norm.use_global_stats() : p.phase() == TEST;
    if (fixed) return Op::kAffine;
  }
  if (type == "Scale" && p.scale_param().axis() == 1 && p.scale_param().num_axes() == 1 &&
      !Learns(n)) {
    return Op::kAffine;
  }
  if (n.in_place()) return Op::kOther;

  if (axes == 4 && p.convolution_param().axis() == 1) {
    if (type == "Convolution") return Op::kConvolution;
    if (type == "Deconvolution") return Op::kDeconvolution;
  }
  if (type == "InnerProduct") return Op::kInnerProduct;
  if (type == "Pooling" && p.pooling_param().pool() != PoolingParameter::STOCHASTIC) {
    return Op::kPooling;
  }
  return type == "Softmax" ? Op::kSoftmax : Op::kOther;
}

}  // namespace

Node::Node(const Net<float>& net, int index)
    : layer(*net.layers()[index]),
      bottom(net.bottom_vecs()[index]),
      top(net.top_vecs()[index]),
      propagate_down(net.bottom_need_backward()[index]),
      needs_backward(net.layer_need_backward()[index]),
      op(Classify(*this)) {}

}  // namespace caffe::dcn
