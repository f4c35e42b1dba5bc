#ifdef USE_CUDNN
#include "caffe/dcn/cudnn_convolution_layers.hpp"

#include "conv/cudnn_convolution.cuh"

namespace caffe {

// A deconvolution is a convolution from its top to its bottom, with the two passes swapped.
template <typename Dtype, typename Base>
auto CudnnLayer<Dtype, Base>::Plan(const Blobs& bottom, const Blobs& top)
    -> const dcn::gpu::CudnnConvolution<Dtype>* {
  if (this->num_spatial_axes_ != 2 || top[0]->count() == 0) return nullptr;
  const Blob<Dtype>& input = this->reverse_dimensions() ? *top[0] : *bottom[0];
  const auto axis = [&](int i) {
    return dcn::ConvAxis{input.shape(i - 2), this->kernel_shape_.cpu_data()[i],
                         this->stride_.cpu_data()[i], this->pad_.cpu_data()[i],
                         this->dilation_.cpu_data()[i]};
  };
  dcn::ConvGeometry g;
  g.batch = this->num_;
  g.channels = input.shape(-3);
  g.outputs = this->blobs_[0]->shape(0);
  g.groups = this->group_;
  g.y = axis(0);
  g.x = axis(1);
  return dcn::gpu::CudnnConvolution<Dtype>::Find(g);
}

template <typename Dtype, typename Base>
void CudnnLayer<Dtype, Base>::Forward_gpu(const Blobs& bottom, const Blobs& top) {
  const auto* plan = Plan(bottom, top);
  if (!plan) return Base::Forward_gpu(bottom, top);
  const bool reversed = this->reverse_dimensions();
  const Dtype* weight = this->blobs_[0]->gpu_data();
  for (size_t i = 0; i < bottom.size(); ++i) {
    Dtype* values = top[i]->mutable_gpu_data();
    plan->Apply(reversed, bottom[i]->gpu_data(), weight, values);
    if (this->bias_term_) plan->Side(reversed).AddBias(this->blobs_[1]->gpu_data(), values);
  }
}

template <typename Dtype, typename Base>
void CudnnLayer<Dtype, Base>::Backward_gpu(const Blobs& top, const vector<bool>& propagate_down,
                                           const Blobs& bottom) {
  const auto* plan = Plan(bottom, top);
  if (!plan) return Base::Backward_gpu(top, propagate_down, bottom);
  const bool reversed = this->reverse_dimensions();
  for (size_t i = 0; i < bottom.size(); ++i) {
    const Dtype* top_diff = top[i]->gpu_diff();
    if (this->bias_term_ && this->param_propagate_down(1)) {
      plan->Side(reversed).AddBiasDiff(top_diff, this->blobs_[1]->mutable_gpu_diff());
    }
    if (this->param_propagate_down(0)) {
      const Dtype* data = bottom[i]->gpu_data();
      plan->AddWeightDiff(reversed ? top_diff : data, reversed ? data : top_diff,
                          this->blobs_[0]->mutable_gpu_diff());
    }
    if (propagate_down[i]) {
      plan->Apply(!reversed, top_diff, this->blobs_[0]->gpu_data(), bottom[i]->mutable_gpu_diff());
    }
  }
}

template class CudnnLayer<float, ConvolutionLayer<float>>;
template class CudnnLayer<double, ConvolutionLayer<double>>;
template class CudnnLayer<float, DeconvolutionLayer<float>>;
template class CudnnLayer<double, DeconvolutionLayer<double>>;

}  // namespace caffe
#endif  // USE_CUDNN
