#ifndef CAFFE_DEFORMABLE_CONVOLUTION_LAYER_HPP_
#define CAFFE_DEFORMABLE_CONVOLUTION_LAYER_HPP_

#include <vector>

#include "caffe/dcn/steered_layer.hpp"
#include "caffe/dcn/two_device_layer.hpp"
#include "caffe/kernels/deformable_conv.hpp"

namespace caffe {

// A convolution whose taps are moved by learned offsets (Dai et al., 2017).
// Bottoms: data, offset and optionally the mask of DCNv2. Its weights are those of Convolution.
template <typename Dtype>
class DeformableConvolutionLayer : public TwoDeviceLayer<Dtype>, public dcn::SteeredLayer {
 public:
  using Blobs = vector<Blob<Dtype>*>;

  explicit DeformableConvolutionLayer(const LayerParameter& param) : TwoDeviceLayer<Dtype>(param) {}
  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  void ToProto(LayerParameter* param, bool write_diff) override;
  const char* type() const override { return "DeformableConvolution"; }

 protected:
  void CheckBlobCounts(const Blobs& bottom, const Blobs& top) override;
  void ForwardOn(Device<Dtype> device, const Blobs& bottom, const Blobs& top) override;
  void BackwardOn(Device<Dtype> device, const Blobs& top, const vector<bool>& propagate_down,
                  const Blobs& bottom) override;

 private:
  vector<vector<int>> ParameterShapes() const;
  dcn::ConvOperands<const Dtype> Operands(Device<Dtype> device, const Blobs& bottom) const;

  dcn::ConvGeometry geometry_;
};

}  // namespace caffe

#endif  // CAFFE_DEFORMABLE_CONVOLUTION_LAYER_HPP_
