// Launching kernels, and sums across their threads.
#ifndef CAFFE_KERNELS_LAUNCH_CUH_
#define CAFFE_KERNELS_LAUNCH_CUH_

#include <climits>
#include <cstdint>

#include "common/partition.hpp"
#include "cuda/runtime.cuh"

namespace caffe::dcn::gpu {

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = ~0u;
constexpr int kBlockThreads = 256;  // of every kernel
constexpr int kBlockWarps = kBlockThreads / kWarp;

// Throws if the launch fails. A call, unlike <<< >>>, is also C++ for the tests' host build.
template <typename... Parameters, typename... Arguments>
void LaunchBlocks(void (*kernel)(Parameters...), int64_t blocks, const Arguments&... arguments) {
  if (blocks == 0) return;
  if (blocks > INT_MAX) throw std::length_error("CUDA: too much work for one launch");
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(blocks);
  config.blockDim = dim3(kBlockThreads);
  Check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// The last block may have more.
template <typename Kernel, typename... Arguments>
void LaunchThreads(Kernel kernel, int64_t threads, const Arguments&... arguments) {
  LaunchBlocks(kernel, (threads + kBlockThreads - 1) / kBlockThreads, arguments...);
}

__device__ inline int64_t ThreadIndex() {
  return int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
}
__device__ inline int64_t ThreadCount() { return int64_t{gridDim.x} * kBlockThreads; }

// The sum over each run of `lanes` threads, a power of two. The whole warp must call it.
template <typename T>
__device__ T SumOfLanes(T value, int lanes) {
  for (int step = lanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(kWholeWarp, value, step);
  return value;
}

// Adds the values of all of a block's threads to *total. They must all call it, once.
template <typename T>
__device__ void AddBlockSum(T value, T* total) {
  __shared__ T of_warp[kBlockWarps];
  value = SumOfLanes(value, kWarp);
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int warp = 1; warp < kBlockWarps; ++warp) value += of_warp[warp];
  atomicAdd(total, value);
}

}  // namespace caffe::dcn::gpu

#endif  // CAFFE_KERNELS_LAUNCH_CUH_
