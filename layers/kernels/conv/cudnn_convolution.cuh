// An ordinary convolution of NCHW arrays and its gradients, on cuDNN 8 or 9.
#ifndef CAFFE_KERNELS_CUDNN_CONVOLUTION_CUH_
#define CAFFE_KERNELS_CUDNN_CONVOLUTION_CUH_

#include <cudnn.h>

#include <array>
#include <optional>
#include <type_traits>

#include "caffe/kernels/conv_geometry.hpp"
#include "caffe/kernels/switches.hpp"
#include "cuda/runtime.cuh"

namespace caffe::dcn::gpu {

inline void Check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) {
    throw std::runtime_error(std::string("cuDNN: ") + cudnnGetErrorString(status));
  }
}

template <typename Object, auto kCreate, auto kDestroy>
using CudnnObject = LibraryObject<Object, kCreate, kDestroy, cudnnStatus_t, Check>;

inline cudnnHandle_t Cudnn() {
  return OfThisThread<CudnnObject<cudnnHandle_t, cudnnCreate, cudnnDestroy>>();
}

template <typename T>
constexpr cudnnDataType_t kCudnnType =
    std::is_same_v<T, float> ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;

// The input or the output of a convolution.
template <typename T>
class CudnnMaps {
 public:
  CudnnMaps(int batch, int channels, int height, int width) {
    Check(cudnnSetTensor4dDescriptor(maps_, CUDNN_TENSOR_NCHW, kCudnnType<T>, batch, channels,
                                     height, width));
    Check(cudnnSetTensor4dDescriptor(bias_, CUDNN_TENSOR_NCHW, kCudnnType<T>, 1, channels, 1, 1));
  }

  operator cudnnTensorDescriptor_t() const { return maps_; }

  void AddBias(const T* bias, T* maps) const {
    const T one = 1;
    Check(cudnnAddTensor(Cudnn(), &one, bias_, bias, &one, maps_, maps));
  }
  void AddBiasDiff(const T* maps_diff, T* bias_diff) const {
    const T one = 1;
    Check(cudnnConvolutionBackwardBias(Cudnn(), &one, maps_, maps_diff, &one, bias_, bias_diff));
  }

 private:
  CudnnObject<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor>
      maps_, bias_;
};

template <typename T>
class CudnnConvolution {
 public:
  // Null if a pass has no algorithm. It lasts until this thread's next call. Choosing is slow and
  // detection changes size at every step, so layers of one geometry share the choice.
  static const CudnnConvolution* Find(const ConvGeometry& g) {
    constexpr size_t kMaxPlans = 4096;
    const bool tf32 = std::is_same_v<T, float> && Tf32IsOn();
    const std::array<int, 15> key{g.batch,   g.channels, g.outputs,    g.groups,     g.y.input,
                                  g.x.input, g.y.kernel, g.x.kernel,   g.y.stride,   g.x.stride,
                                  g.y.pad,   g.x.pad,    g.y.dilation, g.x.dilation, tf32};
    auto& plans = OfThisThread<std::map<std::array<int, 15>, CudnnConvolution>>();
    if (plans.size() == kMaxPlans && !plans.count(key)) plans.clear();
    const CudnnConvolution& plan = plans.try_emplace(key, g, tf32).first->second;
    return plan.forward_ && plan.backward_ && plan.learning_ ? &plan : nullptr;
  }

  CudnnConvolution(const ConvGeometry& g, bool tf32)
      : input_(g.batch, g.channels, g.y.input, g.x.input),
        output_(g.batch, g.outputs, g.y.output(), g.x.output()) {
    Check(cudnnSetFilter4dDescriptor(filter_, kCudnnType<T>, CUDNN_TENSOR_NCHW, g.outputs,
                                     g.channels_per_group(), g.y.kernel, g.x.kernel));
    Check(cudnnSetConvolution2dDescriptor(window_, g.y.pad, g.x.pad, g.y.stride, g.x.stride,
                                          g.y.dilation, g.x.dilation, CUDNN_CROSS_CORRELATION,
                                          kCudnnType<T>));
    Check(cudnnSetConvolutionGroupCount(window_, g.groups));
    // It is the default that allows TF32, which double precision never uses.
    const bool exact = std::is_same_v<T, float> && !tf32;
    Check(cudnnSetConvolutionMathType(window_, exact ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH));
    Choose(forward_, cudnnGetConvolutionForwardAlgorithm_v7,
           cudnnGetConvolutionForwardWorkspaceSize, input_, filter_, window_, output_);
    Choose(backward_, cudnnGetConvolutionBackwardDataAlgorithm_v7,
           cudnnGetConvolutionBackwardDataWorkspaceSize, filter_, output_, window_, input_);
    Choose(learning_, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
           cudnnGetConvolutionBackwardFilterWorkspaceSize, input_, output_, window_, filter_);
  }

  // The maps that Apply writes.
  const CudnnMaps<T>& Side(bool transposed) const { return transposed ? input_ : output_; }

  // Overwrites `to` with the convolution, or with its transpose, which is the input's gradient.
  void Apply(bool transposed, const T* from, const T* weight, T* to) const {
    const T one = 1, zero = 0;
    const size_t bytes = transposed ? backward_->memory : forward_->memory;
    const DeviceArray<char> workspace(bytes);
    Check(transposed ? cudnnConvolutionBackwardData(Cudnn(), &one, filter_, weight, output_, from,
                                                    window_, backward_->algo, workspace.get(),
                                                    bytes, &zero, input_, to)
                     : cudnnConvolutionForward(Cudnn(), &one, input_, from, filter_, weight,
                                               window_, forward_->algo, workspace.get(), bytes,
                                               &zero, output_, to));
  }

  void AddWeightDiff(const T* input, const T* output_diff, T* weight_diff) const {
    const T one = 1;
    const DeviceArray<char> workspace(learning_->memory);
    Check(cudnnConvolutionBackwardFilter(Cudnn(), &one, input_, input, output_, output_diff,
                                         window_, learning_->algo, workspace.get(),
                                         learning_->memory, &one, filter_, weight_diff));
  }

 private:
  // The best-ranked algorithm that works, under our math type, within the workspace's limit.
  template <typename Choice, typename Rank, typename Measure, typename... Descriptors>
  static void Choose(std::optional<Choice>& chosen, Rank rank, Measure measure,
                     const Descriptors&... descriptors) {
    constexpr size_t kMaxWorkspaceBytes = 256 << 20;
    std::array<Choice, 16> ranking;  // each of 8 algorithms may come with two math types
    int count = 0;
    if (rank(Cudnn(), descriptors..., ranking.size(), &count, ranking.data()) !=
        CUDNN_STATUS_SUCCESS)
      return;
    for (int i = 0; i < count && !chosen; ++i) {
      Choice& it = ranking[i];
      if (it.status == CUDNN_STATUS_SUCCESS &&
          measure(Cudnn(), descriptors..., it.algo, &it.memory) == CUDNN_STATUS_SUCCESS &&
          it.memory <= kMaxWorkspaceBytes) {
        chosen = it;
      }
    }
  }

  CudnnMaps<T> input_, output_;
  CudnnObject<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor>
      filter_;
  CudnnObject<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor,
              cudnnDestroyConvolutionDescriptor>
      window_;
  std::optional<cudnnConvolutionFwdAlgoPerf_t> forward_;
  std::optional<cudnnConvolutionBwdDataAlgoPerf_t> backward_;
  std::optional<cudnnConvolutionBwdFilterAlgoPerf_t> learning_;
};

}  // namespace caffe::dcn::gpu

#endif  // CAFFE_KERNELS_CUDNN_CONVOLUTION_CUH_
