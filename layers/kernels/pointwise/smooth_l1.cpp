#include "caffe/kernels/smooth_l1.hpp"

namespace caffe::dcn {

// Below this, waking threads costs more than it saves.
constexpr int kParallelCount = 1 << 14;

template <typename T>
void SmoothL1Forward(const SmoothL1Terms<T>& terms, T normalizer, T* loss) {
  double sum = 0;
#pragma omp parallel for reduction(+ : sum) if (terms.count > kParallelCount)
  for (int i = 0; i < terms.count; ++i) sum += terms.Value(i);
  *loss = sum / normalizer;
}

template <typename T>
void SmoothL1Backward(const SmoothL1Terms<T>& terms, T scale, T* diff) {
#pragma omp parallel for if (terms.count > kParallelCount)
  for (int i = 0; i < terms.count; ++i) diff[i] = scale * terms.Slope(i);
}

template void SmoothL1Forward(const SmoothL1Terms<float>&, float, float*);
template void SmoothL1Forward(const SmoothL1Terms<double>&, double, double*);
template void SmoothL1Backward(const SmoothL1Terms<float>&, float, float*);
template void SmoothL1Backward(const SmoothL1Terms<double>&, double, double*);

}  // namespace caffe::dcn
