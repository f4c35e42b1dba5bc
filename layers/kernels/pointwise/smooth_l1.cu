#include "caffe/kernels/smooth_l1.hpp"
#include "cuda/launch.cuh"

namespace caffe::dcn::gpu {
namespace {

constexpr int kTermsPerThread = 16;

template <typename T>
__global__ void SumTerms(SmoothL1Terms<T> terms, T normalizer, T* loss) {
  T sum = 0;
  for (int64_t i = ThreadIndex(); i < terms.count; i += ThreadCount()) sum += terms.Value(i);
  AddBlockSum(sum / normalizer, loss);
}

template <typename T>
__global__ void WriteSlopes(SmoothL1Terms<T> terms, T scale, T* diff) {
  if (const int64_t i = ThreadIndex(); i < terms.count) diff[i] = scale * terms.Slope(i);
}

}  // namespace

template <typename T>
void SmoothL1Forward(const SmoothL1Terms<T>& terms, T normalizer, T* loss) {
  Clear(loss, 1);
  LaunchThreads(SumTerms<T>, DivideUp(terms.count, kTermsPerThread), terms, normalizer, loss);
}

template <typename T>
void SmoothL1Backward(const SmoothL1Terms<T>& terms, T scale, T* diff) {
  LaunchThreads(WriteSlopes<T>, terms.count, terms, scale, diff);
}

template void SmoothL1Forward(const SmoothL1Terms<float>&, float, float*);
template void SmoothL1Forward(const SmoothL1Terms<double>&, double, double*);
template void SmoothL1Backward(const SmoothL1Terms<float>&, float, float*);
template void SmoothL1Backward(const SmoothL1Terms<double>&, double, double*);

}  // namespace caffe::dcn::gpu
