// Lets a layer write each pass once, for the CPU and the GPU.
#ifndef CAFFE_DCN_TWO_DEVICE_LAYER_HPP_
#define CAFFE_DCN_TWO_DEVICE_LAYER_HPP_

#include <vector>

#include "caffe/blob.hpp"
#include "caffe/layer.hpp"

// The kernel of that name for the device, in a layer's own precision.
#ifdef CPU_ONLY
#define DCN_KERNEL(device, name) dcn::name<Dtype>
#else
#define DCN_KERNEL(device, name) ((device).is_gpu ? dcn::gpu::name<Dtype> : dcn::name<Dtype>)
#endif

namespace caffe {

// Reaches the memory that blobs have on one side. That of an empty blob, which may have none to
// ask for, is null.
template <typename Dtype>
struct Device {
  bool is_gpu;

  const Dtype* data(const Blob<Dtype>* blob) const {
    return !blob->count() ? nullptr : is_gpu ? blob->gpu_data() : blob->cpu_data();
  }
  const Dtype* diff(const Blob<Dtype>* blob) const {
    return !blob->count() ? nullptr : is_gpu ? blob->gpu_diff() : blob->cpu_diff();
  }
  Dtype* mutable_data(Blob<Dtype>* blob) const {
    return !blob->count() ? nullptr : is_gpu ? blob->mutable_gpu_data() : blob->mutable_cpu_data();
  }
  Dtype* mutable_diff(Blob<Dtype>* blob) const {
    return !blob->count() ? nullptr : is_gpu ? blob->mutable_gpu_diff() : blob->mutable_cpu_diff();
  }
};

template <typename Dtype, typename Base = Layer<Dtype>>
class TwoDeviceLayer : public Base {
 public:
  using Blobs = vector<Blob<Dtype>*>;

  explicit TwoDeviceLayer(const LayerParameter& param) : Base(param) {}

 protected:
  virtual void ForwardOn(Device<Dtype> device, const Blobs& bottom, const Blobs& top) = 0;
  virtual void BackwardOn(Device<Dtype> device, const Blobs& top,
                          const vector<bool>& propagate_down, const Blobs& bottom) = 0;

  void Forward_cpu(const Blobs& bottom, const Blobs& top) final { ForwardOn({false}, bottom, top); }
  void Forward_gpu(const Blobs& bottom, const Blobs& top) final { ForwardOn({true}, bottom, top); }
  void Backward_cpu(const Blobs& top, const vector<bool>& wanted, const Blobs& bottom) final {
    BackwardOn({false}, top, wanted, bottom);
  }
  void Backward_gpu(const Blobs& top, const vector<bool>& wanted, const Blobs& bottom) final {
    BackwardOn({true}, top, wanted, bottom);
  }
};

}  // namespace caffe

#endif  // CAFFE_DCN_TWO_DEVICE_LAYER_HPP_
