#ifndef CAFFE_DCN_FORWARD_ONLY_LAYER_HPP_
#define CAFFE_DCN_FORWARD_ONLY_LAYER_HPP_

#include <algorithm>
#include <vector>

#include "caffe/blob.hpp"
#include "caffe/layer.hpp"

namespace caffe {
namespace dcn {

template <typename Dtype>
void ClearDiff(Blob<Dtype>* blob) {
  if (blob->count() > 0) std::fill_n(blob->mutable_cpu_diff(), blob->count(), Dtype(0));
}

}  // namespace dcn

// A layer whose tops count as constants: any gradient that is asked of it is zero.
template <typename Dtype>
class ForwardOnlyLayer : public Layer<Dtype> {
 public:
  using Blobs = vector<Blob<Dtype>*>;

  explicit ForwardOnlyLayer(const LayerParameter& param) : Layer<Dtype>(param) {}
  bool AllowForceBackward(int /*bottom_index*/) const override { return false; }

 protected:
  void Backward_cpu(const Blobs& /*top*/, const vector<bool>& propagate_down,
                    const Blobs& bottom) override {
    for (size_t i = 0; i < bottom.size(); ++i) {
      if (propagate_down[i]) dcn::ClearDiff(bottom[i]);
    }
  }
};

}  // namespace caffe

#endif  // CAFFE_DCN_FORWARD_ONLY_LAYER_HPP_
