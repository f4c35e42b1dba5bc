#ifndef CAFFE_DCN_ENGINE_STEP_HPP_
#define CAFFE_DCN_ENGINE_STEP_HPP_

#include <functional>
#include <vector>

#include "node.hpp"

namespace caffe::dcn {

// Consecutive layers that run as one. A fused step is any of these, in this order: a convolution,
// affine layers, a sum and a ReLU. Every other layer is a step of its own.
class Step {
 public:
  // Takes as many layers from [first, end) as will fuse. A blob between two of them is left
  // unwritten only if it is `hidden`; otherwise layers must run in place to join.
  Step(const Node* first, const Node* end, const std::function<bool(const Blob<float>*)>& hidden);

  const Node* begin() const { return begin_; }
  const Node* end() const { return end_; }
  Blob<float>* unwritten() const { return unwritten_; }

  // The layers must have been reshaped. Returns the loss.
  float Forward() const;
  void Backward() const;

 private:
  struct Affine {
    std::vector<float> scale, shift;  // empty for none
  };

  bool fused() const { return convolution_ || affines_ || sum_ || relu_; }
  bool has_empty_blob() const;
  Blob<float>* out() const { return end_[-1].top[0]; }
  Affine FoldAffines() const;

  const Node *begin_, *end_;
  const Node *convolution_ = nullptr, *sum_ = nullptr, *relu_ = nullptr;
  int affines_ = 0;
  int addend_ = 1;  // which of the sum's bottoms comes from outside the step
  Blob<float>* unwritten_ = nullptr;
};

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_ENGINE_STEP_HPP_
