// These take the place of Caffe's two cuDNN convolution layers, whose calls cuDNN 8 removed. They
// also run dilated and grouped layers in one call, and share a handle and a workspace.
#ifndef CAFFE_DCN_CUDNN_CONVOLUTION_LAYERS_HPP_
#define CAFFE_DCN_CUDNN_CONVOLUTION_LAYERS_HPP_
#ifdef USE_CUDNN

#include <vector>

#include "caffe/layers/conv_layer.hpp"
#include "caffe/layers/deconv_layer.hpp"

namespace caffe {
namespace dcn::gpu {
template <typename T>
class CudnnConvolution;
}

// What cuDNN has no algorithm for, and all work on the CPU, is left to the Base.
template <typename Dtype, typename Base>
class CudnnLayer : public Base {
 public:
  using Blobs = vector<Blob<Dtype>*>;

  explicit CudnnLayer(const LayerParameter& param) : Base(param) {}

 protected:
  void Forward_gpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_gpu(const Blobs& top, const vector<bool>& propagate_down,
                    const Blobs& bottom) override;

 private:
  const dcn::gpu::CudnnConvolution<Dtype>* Plan(const Blobs& bottom, const Blobs& top);
};

template <typename Dtype>
using CuDNNConvolutionLayer = CudnnLayer<Dtype, ConvolutionLayer<Dtype>>;

template <typename Dtype>
using CuDNNDeconvolutionLayer = CudnnLayer<Dtype, DeconvolutionLayer<Dtype>>;

}  // namespace caffe

#endif  // USE_CUDNN
#endif  // CAFFE_DCN_CUDNN_CONVOLUTION_LAYERS_HPP_
