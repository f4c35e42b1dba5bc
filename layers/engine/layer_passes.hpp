// Stock layers on our kernels. The layers themselves still hold the settings, parameters and
// shapes. Backward needs nothing from Forward but the blobs.
#ifndef CAFFE_DCN_ENGINE_LAYER_PASSES_HPP_
#define CAFFE_DCN_ENGINE_LAYER_PASSES_HPP_

#include "caffe/kernels/elementwise.hpp"
#include "node.hpp"

namespace caffe::dcn {

// The axes of a blob before one, that one, and those after it.
Planes PlanesOf(const Blob<float>& blob, int axis = 1);

// Writes to `out` through the epilogue, whose shift must include the bias.
void ForwardConvolution(const Node& node, const Epilogue& epilogue, Blob<float>& out);

// For the ops that never fuse, but also backward for a convolution. Forward returns the loss.
float ForwardLayer(const Node& node);
void BackwardLayer(const Node& node);

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_ENGINE_LAYER_PASSES_HPP_
