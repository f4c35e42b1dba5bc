#include "node.hpp"

#include <algorithm>
#include <map>
#include <string>

#include "known_fields.hpp"

namespace caffe::dcn {
namespace {

// Layers that overwrite their tops and their bottoms' gradients, and keep nothing in either from
// one pass to the next, with what their backward pass reads.
const std::map<string, int> kKnownTypes = {
    {"AnchorTarget", kNothing},
    {"BatchNorm", kNothing},
    {"Concat", kNothing},
    {"Convolution", kBottoms},
    {"Crop", kNothing},
    {"Deconvolution", kBottoms},
    {"DeformableConvolution", kBottoms},
    {"DeformablePSROIPooling", kBottoms},
    {"Dropout", kNothing},
    {"Eltwise", kBottoms | kTops},
    {"InnerProduct", kBottoms},
    {"Interp", kNothing},
    {"PSROIPooling", kBottoms},
    {"Pooling", kBottoms},
    {"ROIPooling", kBottoms},
    {"ReLU", kBottoms},
    {"Scale", kBottoms},
    {"SmoothL1Loss", kBottoms},
    {"Softmax", kTops},
    {"SoftmaxWithLoss", kBottoms},
    {"Split", kNothing},
};

bool IsKnown(const Net<float>& net, int index) {
  const Layer<float>& layer = *net.layers()[index];
  const string type = layer.type();
  // These two forms share memory with their tops instead.
  if (type == "Concat" && net.bottom_vecs()[index].size() == 1) return false;
  if (type == "SoftmaxWithLoss" && net.top_vecs()[index].size() > 1) return false;
  return kKnownTypes.count(type) && HasOnlyKnownFields(layer.layer_param());
}

// For each layer, whether a later one runs in place on its first bottom, or on a blob that may be
// the same memory: a Split's top, or that of a layer such as Flatten.
std::vector<bool> InputsThatChange(const Net<float>& net) {
  std::vector<const Blob<float>*> memory;
  std::map<const Blob<float>*, const Blob<float>*> owner;
  std::map<const Blob<float>*, int> last_write;
  const int layers = net.layers().size();
  for (int i = 0; i < layers; ++i) {
    const auto& bottom = net.bottom_vecs()[i];
    memory.push_back(bottom.empty() ? nullptr : owner.at(bottom[0]));
    const bool may_share = !IsKnown(net, i) || net.layers()[i]->type() == string("Split");
    for (const Blob<float>* top : net.top_vecs()[i]) {
      const auto [entry, is_new] = owner.emplace(top, may_share && memory[i] ? memory[i] : top);
      if (!is_new) last_write[entry->second] = i;
    }
  }
  std::vector<bool> changes;
  for (int i = 0; i < layers; ++i) changes.push_back(last_write[memory[i]] > i);
  return changes;
}

bool Learns(const Node& n) {
  for (size_t i = 0; i < n.layer.blobs().size(); ++i) {
    if (n.needs_backward && n.layer.param_propagate_down(i)) return true;
  }
  return false;
}

// Only the common form of each layer; any other keeps Caffe's code.
Op Classify(const Node& n, bool input_changes) {
  const LayerParameter& p = n.layer.layer_param();
  const std::string type = n.layer.type();
  if (!n.known || n.bottom.empty() || n.top.empty()) return Op::kOther;
  // Caffe's remember their forward pass, where ours read the bottom again.
  if (input_changes && (type == "SoftmaxWithLoss" || type == "Pooling")) return Op::kOther;
  if (type == "SoftmaxWithLoss") return Op::kSoftmaxLoss;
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

Node::Node(const Net<float>& net, int index, bool input_changes)
    : layer(*net.layers()[index]),
      bottom(net.bottom_vecs()[index]),
      top(net.top_vecs()[index]),
      propagate_down(net.bottom_need_backward()[index]),
      needs_backward(net.layer_need_backward()[index]),
      known(IsKnown(net, index)),
      op(Classify(*this, input_changes)) {}

std::vector<Node> MakeNodes(const Net<float>& net) {
  std::vector<Node> nodes;
  for (const bool changes : InputsThatChange(net)) nodes.emplace_back(net, nodes.size(), changes);
  return nodes;
}

int BackwardReads(const Node& n) {
  if (!n.needs_backward || n.op == Op::kAffine || n.op == Op::kSum) return kNothing;
  return kKnownTypes.at(n.layer.type());
}

}  // namespace caffe::dcn
