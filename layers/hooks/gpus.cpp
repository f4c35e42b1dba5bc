#include "caffe/dcn/gpus.hpp"

#include <stdexcept>

#include "caffe/common.hpp"
#include "caffe/dcn/errors.hpp"

#ifndef CPU_ONLY
#include "cuda/runtime.cuh"
#endif

namespace caffe::dcn {

int GpuCount() {
#ifdef CPU_ONLY
  throw std::runtime_error("this build has no CUDA; run CAFFE_DCN_CUDA=on scripts/setup.sh");
#else
  int count;
  gpu::Check(cudaGetDeviceCount(&count));  // which fails if it is 0
  return count;
#endif
}

int SwitchDevice(int gpu) {
  if (gpu != kNoGpu && (gpu < 0 || gpu >= GpuCount())) {
    throw std::runtime_error(Concat("the GPUs are numbered 0 to ", GpuCount() - 1));
  }
  int previous = kNoGpu;
#ifndef CPU_ONLY
  if (cudaGetDevice(&previous) != cudaSuccess) cudaGetLastError();
  // First, as a thread's first call to Caffe takes memory on the current device.
  if (gpu != kNoGpu) Caffe::SetDevice(gpu);
#endif
  if (Caffe::mode() == Caffe::CPU) previous = kNoGpu;
  Caffe::set_mode(gpu == kNoGpu ? Caffe::CPU : Caffe::GPU);
  return previous;
}

}  // namespace caffe::dcn
