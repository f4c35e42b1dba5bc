#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "caffe/kernels/offset_learning.hpp"
#include "simd/dispatch.hpp"

#define HWY_TARGET_INCLUDE "pointwise/unit_step.cpp"
#include "hwy/foreach_target.h"

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// A step's effect is measured at this many pixels.
constexpr int kProbes = 32;

template <typename T>
HWY_INLINE T Dot(const T* a, const T* b, int count) {
  T sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

// Gradients may be small enough for their squares to vanish, so this comes first.
template <typename T>
bool ScaleToLargest(T* values, int count) {
  T largest = 0;
#pragma omp simd reduction(max : largest)
  for (int i = 0; i < count; ++i)
    largest = std::abs(values[i]) > largest ? std::abs(values[i]) : largest;
  if (largest == 0) return false;
#pragma omp simd
  for (int i = 0; i < count; ++i) values[i] /= largest;
  return true;
}

template <typename T>
struct InputSurvey {
  InputSurvey(const PredictorShape& s, const T* inputs)
      : mean(s.channels), probes(size_t(s.channels) * kProbes) {
    const int64_t places = int64_t{s.batch} * s.pixels;
    const auto plane = [&](int64_t image, int c) {
      return inputs + (image * s.channels + c) * s.pixels;
    };
    for (int image = 0; image < s.batch; ++image) {
      for (int c = 0; c < s.channels; ++c) {
        const T* x = plane(image, c);
        T sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int i = 0; i < s.pixels; ++i) sum += x[i];
        mean[c] += sum / places;
        mean_square += Dot(x, x, s.pixels);
      }
    }
    mean_square /= double(places) * s.channels;
    for (int i = 0; i < kProbes; ++i) {
      // By the golden ratio, which lines up with no map's width.
      const int64_t place = std::fmod((i + 1) * 0.6180339887, 1) * places;
      for (int c = 0; c < s.channels; ++c) {
        probes[size_t(c) * kProbes + i] = plane(place / s.pixels, c)[place % s.pixels];
      }
    }
  }

  std::vector<T> mean, probes;  // (channels) and (channels, kProbes)
  double mean_square = 0;
};

template <typename T>
void WeightsToUnitStep(const PredictorShape& s, const T* inputs, T* gradient) {
  const int row_size = s.channels * s.taps, count = s.outputs * row_size;
  if (!ScaleToLargest(gradient, count)) return;
  const InputSurvey<T> survey(s, inputs);
  const T* mean = survey.mean.data();
  const T mean_norm = Dot(mean, mean, s.channels);
  std::vector<double> effects(s.outputs), norms(s.outputs);
#pragma omp parallel
  {
    std::vector<T> buffer(s.channels);
#pragma omp for
    for (int output = 0; output < s.outputs; ++output) {
      // Each tap by itself, so that a tap in the padding sees the same as one on the mean.
      for (int tap = 0; tap < s.taps; ++tap) {
        T *spread = gradient + output * row_size + tap, *row = s.taps == 1 ? spread : buffer.data();
        for (int c = 0; s.taps > 1 && c < s.channels; ++c) row[c] = spread[c * s.taps];
        // With very few channels, the mean's direction is most of what there is to read.
        const T along =
            mean_norm > 0 && s.channels > 3 ? Dot(row, mean, s.channels) / mean_norm : 0;
        for (int c = 0; c < s.channels; ++c) row[c] -= along * mean[c];
        T changes[kProbes] = {};
        for (int c = 0; c < s.channels; ++c) {
          const T* probes = &survey.probes[size_t(c) * kProbes];
#pragma omp simd
          for (int i = 0; i < kProbes; ++i) changes[i] += row[c] * probes[i];
        }
        effects[output] += Dot(changes, changes, kProbes) / kProbes;
        norms[output] += Dot(row, row, s.channels);
        for (int c = 0; s.taps > 1 && c < s.channels; ++c) spread[c * s.taps] = row[c];
      }
    }
  }
  // The second bounds the step where the probes all miss what the gradient is about.
  const double effect =
      std::max(std::accumulate(effects.begin(), effects.end(), 0.0),
               std::accumulate(norms.begin(), norms.end(), 0.0) * survey.mean_square);
  const T factor = effect > 0 ? std::sqrt(s.outputs / effect) : 0;
  for (int i = 0; i < count; ++i) gradient[i] *= factor;
}

template <typename T>
void BiasToUnitStep(int count, T* gradient) {
  if (!ScaleToLargest(gradient, count)) return;
  const T factor = std::sqrt(count / Dot(gradient, gradient, count));
  for (int i = 0; i < count; ++i) gradient[i] *= factor;
}

DCN_NAME_BOTH_TYPES(WeightsToUnitStep);
DCN_NAME_BOTH_TYPES(BiasToUnitStep);

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::dcn {

DCN_EXPORT_BOTH_TYPES(WeightsToUnitStep);
DCN_EXPORT_BOTH_TYPES(BiasToUnitStep);

template <typename T>
void ToUnitStep(const PredictorShape& shape, const T* inputs, T* gradient) {
  if (shape.batch && shape.pixels) DCN_DISPATCH(WeightsToUnitStep, T)(shape, inputs, gradient);
}

template <typename T>
void ToUnitStep(int count, T* gradient) {
  DCN_DISPATCH(BiasToUnitStep, T)(count, gradient);
}

template void ToUnitStep(const PredictorShape&, const float*, float*);
template void ToUnitStep(const PredictorShape&, const double*, double*);
template void ToUnitStep(int, float*);
template void ToUnitStep(int, double*);

}  // namespace caffe::dcn
#endif  // HWY_ONCE
