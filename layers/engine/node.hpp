#ifndef CAFFE_DCN_ENGINE_NODE_HPP_
#define CAFFE_DCN_ENGINE_NODE_HPP_

#include <vector>

#include "caffe/net.hpp"

namespace caffe::dcn {

// What the engine can do for a layer.
enum class Op {
  kOther,  // nothing: the layer runs its own code
  kConvolution,
  kDeconvolution,
  kInnerProduct,
  kAffine,  // BatchNorm or Scale that does not learn
  kSum,     // of two blobs
  kRelu,
  kSplit,
  kPooling,
  kSoftmax,
  kSoftmaxLoss,
};

// One layer, as it is wired into its network.
struct Node {
  // `input_changes` if a later layer may overwrite its first bottom.
  Node(const Net<float>& net, int index, bool input_changes);

  bool in_place() const { return !top.empty() && !bottom.empty() && top[0] == bottom[0]; }
  Blob<float>& parameter(int i) const { return *layer.blobs()[i]; }

  Layer<float>& layer;
  const std::vector<Blob<float>*>&bottom, &top;
  const std::vector<bool>& propagate_down;
  const bool needs_backward;
  // The engine knows all that the layer reads and writes, and it keeps nothing in its blobs.
  const bool known;
  const Op op;
};

std::vector<Node> MakeNodes(const Net<float>& net);

enum Reads { kNothing = 0, kBottoms = 1, kTops = 2 };

// The data that the backward pass of a known layer reads.
int BackwardReads(const Node& n);

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_ENGINE_NODE_HPP_
