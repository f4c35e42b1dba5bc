// As much of CUDA as our kernels use, so that their own source runs on the host. The threads of
// a block are coroutines, which switch at barriers and warp operations; blocks run one by one.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <tuple>

#define __CUDA_ARCH__ 900
#define CUDART_VERSION 13000
#define __global__ static  // or AddressSanitizer would not guard a template's shared arrays
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};
struct alignas(16) float4 {
  float x, y, z, w;
};
extern dim3 gridDim, blockIdx, threadIdx;

namespace host {
void Launch(unsigned blocks, unsigned threads, const std::function<void()>& kernel);
// Waits for the whole warp, and gives each lane's value.
const uint64_t* Exchange(unsigned mask, uint64_t value);
}  // namespace host

void __syncthreads();

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  std::memcpy(&value, host::Exchange(mask, bits) + lane % 32, sizeof(T));
  return value;
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flipped) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ flipped);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const uint64_t* votes = host::Exchange(mask, vote);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= votes[lane] << lane;
  return bits;
}

inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline void atomicAdd(float* to, float value) { *to += value; }
inline void atomicAdd(double* to, double value) { *to += value; }
inline void atomicAdd(float4* to, float4 v) {
  *to = {to->x + v.x, to->y + v.y, to->z + v.z, to->w + v.w};
}

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
enum cudaDataType { CUDA_R_32F, CUDA_R_64F };
enum {
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemAllocationTypePinned,
  cudaMemLocationTypeDevice,
  cudaMemPoolAttrReleaseThreshold,
  cudaDevAttrComputeCapabilityMajor
};
using cudaStream_t = void*;
using cudaMemPool_t = void*;
struct cudaMemPoolProps {
  int allocType;
  struct {
    int type, id;
  } location;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
};

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  const unsigned blocks = config->gridDim.x, threads = config->blockDim.x;
  if (!blocks || blocks >> 31 || !threads || threads > 1024) return cudaErrorInvalidConfiguration;
  const std::tuple<Parameters...> copies(arguments...);
  host::Launch(blocks, threads, [&] { std::apply(kernel, copies); });
  return cudaSuccess;
}

inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration"; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int* major, int, int) {
  return *major = __CUDA_ARCH__ / 100, cudaSuccess;
}
inline cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
  return *pool = pool, cudaSuccess;
}
inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void*) { return cudaSuccess; }

// Of the exact size, for AddressSanitizer, and full of NaN, so that reading it too early shows.
inline cudaError_t cudaMallocFromPoolAsync(void** memory, size_t bytes, cudaMemPool_t,
                                           cudaStream_t) {
  return *memory = std::memset(std::malloc(bytes), 0xff, bytes), cudaSuccess;
}
inline cudaError_t cudaFreeAsync(void* memory, cudaStream_t) {
  return std::free(memory), cudaSuccess;
}
inline cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t) {
  return std::memset(to, value, bytes), cudaSuccess;
}
inline cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, int) {
  return std::memcpy(to, from, bytes), cudaSuccess;
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, int kind,
                                   cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}
