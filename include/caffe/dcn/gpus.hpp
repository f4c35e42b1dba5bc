// Counting and choosing GPUs, for the Python tools.
#ifndef CAFFE_DCN_GPUS_HPP_
#define CAFFE_DCN_GPUS_HPP_

namespace caffe::dcn {

constexpr int kNoGpu = -1;

// At least 1: it throws with the reason why there is none.
int GpuCount();

// Puts this thread on a GPU, or with kNoGpu on the CPU, and returns where it was.
int SwitchDevice(int gpu);

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_GPUS_HPP_
