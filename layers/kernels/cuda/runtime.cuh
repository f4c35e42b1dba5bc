// Errors, working memory and handles under CUDA. All work goes to the default stream, as Caffe's
// does, on the calling thread's current device.
#ifndef CAFFE_KERNELS_RUNTIME_CUH_
#define CAFFE_KERNELS_RUNTIME_CUH_

#include <cuda_runtime.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

namespace caffe::dcn::gpu {

inline void Check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or Caffe's next check would fail on it
  throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

inline int CurrentDevice() {
  int device;
  Check(cudaGetDevice(&device));
  return device;
}

template <typename T>
void Clear(T* array, int64_t count) {
  if (count > 0) Check(cudaMemsetAsync(array, 0, count * sizeof(T), nullptr));
}

// Unlike the default pool it keeps what it has, so all layers share one workspace at no cost.
inline cudaMemPool_t WorkspacePool() {
  static std::mutex mutex;
  static std::map<int, cudaMemPool_t> pools;
  const std::lock_guard<std::mutex> lock(mutex);
  const int device = CurrentDevice();
  cudaMemPool_t& pool = pools[device];
  if (!pool) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    Check(cudaMemPoolCreate(&pool, &properties));
    uint64_t kept = UINT64_MAX;
    Check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept));
  }
  return pool;
}

// Uninitialised, and null if empty. It is freed in stream order: queued kernels may outlive it.
template <typename T>
class DeviceArray {
 public:
  explicit DeviceArray(int64_t count) {
    if (count > 0) {
      Check(cudaMallocFromPoolAsync(&memory_, count * sizeof(T), WorkspacePool(), nullptr));
    }
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() {
    if (memory_) cudaFreeAsync(memory_, nullptr);
  }

  T* get() const { return static_cast<T*>(memory_); }

 private:
  void* memory_ = nullptr;
};

// Owns a handle or a descriptor of one of NVIDIA's libraries.
template <typename Object, auto kCreate, auto kDestroy, typename Status, void (*kCheck)(Status)>
class LibraryObject {
 public:
  LibraryObject() { kCheck(kCreate(&object_)); }
  LibraryObject(const LibraryObject&) = delete;
  LibraryObject& operator=(const LibraryObject&) = delete;
  ~LibraryObject() { kDestroy(object_); }

  operator Object() const { return object_; }

 private:
  Object object_;
};

// One for each thread and device, made at the first call.
template <typename T>
T& OfThisThread() {
  thread_local std::map<int, T> by_device;
  return by_device[CurrentDevice()];
}

}  // namespace caffe::dcn::gpu

#endif  // CAFFE_KERNELS_RUNTIME_CUH_
