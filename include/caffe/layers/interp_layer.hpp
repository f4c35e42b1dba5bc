#ifndef CAFFE_INTERP_LAYER_HPP_
#define CAFFE_INTERP_LAYER_HPP_

#include <vector>

#include "caffe/dcn/two_device_layer.hpp"
#include "caffe/kernels/interpolation.hpp"

namespace caffe {

// DeepLab's bilinear resizing: the corner pixels of the input and the output coincide.
template <typename Dtype>
class InterpLayer : public TwoDeviceLayer<Dtype> {
 public:
  using Blobs = vector<Blob<Dtype>*>;

  explicit InterpLayer(const LayerParameter& param) : TwoDeviceLayer<Dtype>(param) {}
  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  const char* type() const override { return "Interp"; }

 protected:
  void ForwardOn(Device<Dtype> device, const Blobs& bottom, const Blobs& top) override;
  void BackwardOn(Device<Dtype> device, const Blobs& top, const vector<bool>& propagate_down,
                  const Blobs& bottom) override;

 private:
  dcn::InterpAxis Axis(int input, const char* name, int given) const;

  dcn::InterpGeometry geometry_;
};

}  // namespace caffe

#endif  // CAFFE_INTERP_LAYER_HPP_
