// The kernels behind C functions, for kernel_library.py. ON_GPU picks the CUDA ones.
#include <list>
#include <string>
#include <vector>

#include "caffe/kernels/deformable_conv.hpp"
#include "caffe/kernels/interpolation.hpp"
#include "caffe/kernels/proposals.hpp"
#include "caffe/kernels/roi_pooling.hpp"
#include "caffe/kernels/smooth_l1.hpp"

#ifdef ON_GPU
#include "cuda/runtime.cuh"
namespace kernels = caffe::dcn::gpu;
#else
namespace kernels = caffe::dcn;
#endif

namespace {

using namespace caffe::dcn;

// Hands out the settings in order. Braces evaluate from left to right.
struct Settings {
  const double* next;

  template <typename T>
  operator T() {
    if constexpr (std::is_enum_v<T>) {
      return T(int(*next++));
    } else {
      return *next++;
    }
  }
};

// The order of settings and arrays is that of kernel_library.py.
template <typename T>
int Run(const std::string& kernel, Settings s, T* const* a) {
  if (kernel == "convolution") {
    const ConvGeometry g{s, s, s, s, s, {s, s, s, s, s}, {s, s, s, s, s}, s};
    const ConvOperands<const T> in{a[0], a[1], a[2], a[3], a[4]};
    kernels::DeformableConvForward(g, in, a[5]);
    if (a[6]) kernels::DeformableConvBackward<T>(g, in, a[6], {a[7], a[8], a[9], a[10], a[11]});
  } else if (kernel == "pooling") {
    const RoiGeometry g{s, s, s, s, s, s, s, s, s, s, s, s, s, s};
    const RoiInputs<T> in{a[0], a[1], a[2]};
    kernels::RoiPoolingForward(g, in, a[3]);
    kernels::RoiPoolingBackward(g, in, a[4], a[5], a[6]);
  } else if (kernel == "interpolation") {
    const InterpGeometry g{s, {s, s, s, s}, {s, s, s, s}};
    kernels::InterpForward(g, a[0], a[1]);
    kernels::InterpBackward(g, a[2], a[3]);
  } else if (kernel == "smooth_l1") {
    const SmoothL1Terms<T> terms{{s}, s, a[0], a[1], a[2], a[3]};
    kernels::SmoothL1Forward<T>(terms, s, a[4]);
    kernels::SmoothL1Backward<T>(terms, s, a[5]);
  } else {
    const ProposalRules rules{s, s, s, s, s};
    const ProposalInputs<T> in{a[0], a[1], s, {s, s, s}};
    Anchors<T> anchors{{s, s, s}, {}};
    for (int shapes = s; shapes > 0; --shapes, s.next += 2) {
      anchors.AddShape(anchors.stride, s.next[0], s.next[1]);
    }
    return kernels::Propose(anchors, rules, in, {a[2], a[3], a[4]});
  }
  return 0;
}

}  // namespace

extern "C" {

// Returns the number of proposals. An exception ends the process with its message.
int run(const char* kernel, int is_double, const double* settings, void* const* arrays) noexcept {
  return is_double ? Run(kernel, {settings}, reinterpret_cast<double* const*>(arrays))
                   : Run(kernel, {settings}, reinterpret_cast<float* const*>(arrays));
}

// The same for arrays in the host's memory.
int run_on_copies(const char* kernel, int is_double, const double* settings, void* const* arrays,
                  [[maybe_unused]] const size_t* bytes, [[maybe_unused]] int count) noexcept {
#ifdef ON_GPU
  std::list<gpu::DeviceArray<char>> owned;
  std::vector<void*> copies;
  for (int i = 0; i < count; ++i) {
    copies.push_back(owned.emplace_back(bytes[i]).get());
    if (bytes[i]) gpu::Check(cudaMemcpy(copies[i], arrays[i], bytes[i], cudaMemcpyHostToDevice));
  }
  const int result = run(kernel, is_double, settings, copies.data());
  for (int i = 0; i < count; ++i) {
    if (bytes[i]) gpu::Check(cudaMemcpy(arrays[i], copies[i], bytes[i], cudaMemcpyDeviceToHost));
  }
  return result;
#else
  return run(kernel, is_double, settings, arrays);
#endif
}

}  // extern "C"
