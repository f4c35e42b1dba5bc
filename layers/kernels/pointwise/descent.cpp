#include "caffe/kernels/descent.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "simd/dispatch.hpp"

#define HWY_TARGET_INCLUDE "pointwise/descent.cpp"
#include "hwy/foreach_target.h"

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

double SumOfSquares(const float* values, int count) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < count; ++i) sum += values[i] * values[i];
  return sum;
}

void Step(const Parameter p, float gradient_scale, float momentum) {
#pragma omp simd
  for (int i = 0; i < p.count; ++i) {
    const float gradient = p.diff[i] * gradient_scale + p.decay * p.values[i];
    const float step = momentum * p.history[i] + p.rate * gradient;
    p.history[i] = p.diff[i] = step;
    p.values[i] -= step;
  }
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::dcn {
namespace {

HWY_EXPORT(SumOfSquares);
HWY_EXPORT(Step);

// Short enough to share out evenly, and for a sum in float to stay accurate.
std::vector<Parameter> Pieces(const std::vector<Parameter>& parameters) {
  constexpr int kLength = 1 << 15;
  std::vector<Parameter> pieces;
  for (Parameter rest : parameters) {
    for (; rest.count > kLength; rest.count -= kLength, rest.diff += kLength) {
      pieces.emplace_back(rest).count = kLength;
      if (rest.values) rest.values += kLength, rest.history += kLength;
    }
    pieces.push_back(rest);
  }
  return pieces;
}

}  // namespace

void ClearDiffs(const std::vector<Parameter>& parameters) {
  const auto pieces = Pieces(parameters);
#pragma omp parallel for schedule(guided)
  for (const Parameter& piece : pieces) std::fill_n(piece.diff, piece.count, 0.f);
}

double GradientNorm(const std::vector<Parameter>& parameters) {
  const auto pieces = Pieces(parameters);
  std::vector<double> sums(pieces.size());
#pragma omp parallel for schedule(guided)
  for (size_t i = 0; i < pieces.size(); ++i) {
    sums[i] = HWY_DYNAMIC_DISPATCH(SumOfSquares)(pieces[i].diff, pieces[i].count);
  }
  return std::sqrt(std::accumulate(sums.begin(), sums.end(), 0.0));
}

void Descend(const std::vector<Parameter>& parameters, float gradient_scale, float momentum) {
  const auto pieces = Pieces(parameters);
#pragma omp parallel for schedule(guided)
  for (const Parameter& piece : pieces) HWY_DYNAMIC_DISPATCH(Step)(piece, gradient_scale, momentum);
}

}  // namespace caffe::dcn
#endif  // HWY_ONCE
