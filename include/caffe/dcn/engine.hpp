// Net runs its layers through an Engine. This one calls them as Caffe does; the CPU engine, which
// MakeEngine gives float networks, computes the same from the same blobs with faster kernels.
#ifndef CAFFE_DCN_ENGINE_HPP_
#define CAFFE_DCN_ENGINE_HPP_

#include <boost/shared_ptr.hpp>
#include <memory>
#include <string>
#include <vector>

namespace caffe {

template <typename Dtype>
class Blob;
template <typename Dtype>
class Net;
class SolverParameter;

namespace dcn {

// The layers of one pass, both ends included. Those within it may be fused.
struct LayerSpan {
  int first, last;
};

template <typename Dtype>
class Engine {
 public:
  explicit Engine(Net<Dtype>& net) : net_(net) {}
  virtual ~Engine() = default;

  // To be called for each layer of the pass in turn. Forward returns the layer's loss.
  virtual Dtype Forward(int layer, LayerSpan pass);
  virtual void Backward(int layer, LayerSpan pass);

  // From now on, blobs give up their memory once no layer needs it. The network's inputs and
  // outputs and those named here keep theirs.
  virtual void ReuseMemory(const std::vector<std::string>& /*keep*/) {}

  // These return false to leave the work to Caffe.
  virtual bool ClearGradients() { return false; }
  virtual bool Descend(const SolverParameter& /*solver*/, Dtype /*rate*/,
                       const std::vector<boost::shared_ptr<Blob<Dtype>>>& /*history*/) {
    return false;
  }

 protected:
  Net<Dtype>& net_;
};

// Throws if ReuseMemory has taken a blob's values or gradient, which would read as zeros.
void RequireUnreleased(const Blob<float>& blob, bool gradient);

// CAFFE_DCN_ENGINE=off in the environment gives every network the plain one.
template <typename Dtype>
std::unique_ptr<Engine<Dtype>> MakeEngine(Net<Dtype>& net);

}  // namespace dcn
}  // namespace caffe

#endif  // CAFFE_DCN_ENGINE_HPP_
