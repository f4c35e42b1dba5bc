#ifndef CAFFE_DCN_OFFSET_STEPS_HPP_
#define CAFFE_DCN_OFFSET_STEPS_HPP_

#include <vector>

#include "caffe/net.hpp"

namespace caffe::dcn {

// The steps of layers that have an offset_rate. Each pass's gradient becomes a unit step at once,
// from that pass's inputs alone. So the mean over passes and ranks is the same however they are
// spread, and the only state is the momentum.
template <typename Dtype>
class OffsetSteps {
 public:
  // Appends the momentum to the solver's history, which snapshots hold.
  OffsetSteps(const Net<Dtype>& net, vector<shared_ptr<Blob<Dtype>>>& history);

  void BeginStep() { passes_ = 0; }
  void BeforePass();
  void AfterPass();
  // Takes the step, at this share of the full rate, and leaves the solver a gradient of zero.
  void Apply(Dtype share);

 private:
  struct Parameter {
    Layer<Dtype>* layer;
    const Blob<Dtype>* input;  // null for a bias
    Blob<Dtype>* blob;
    Dtype rate;
    shared_ptr<Blob<Dtype>> momentum;
    vector<Dtype> earlier;  // the sum over this step's earlier passes
  };

  vector<Parameter> parameters_;
  int passes_ = 0;
};

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_OFFSET_STEPS_HPP_
