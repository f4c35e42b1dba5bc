#include "caffe/kernels/softmax.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <vector>

#include "simd/dispatch.hpp"

#define HWY_TARGET_INCLUDE "pointwise/softmax.cpp"
#include "hwy/foreach_target.h"

#include "common/partition.hpp"
#include "hwy/contrib/math/math-inl.h"
#include "simd/exponential-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// One vector of neighbouring positions, through all channels.
struct SoftmaxColumn {
  SoftmaxColumn(const Planes& p, const float* scores, int count)
      : scores{scores, p.size}, channels(p.channels), count(count) {
    highest = hn::Set(Floats(), -FLT_MAX);
    for (int c = 0; c < channels; ++c) highest = hn::Max(highest, Score(c));
    sum = hn::Zero(Floats());
    for (int c = 0; c < channels; ++c) sum = hn::Add(sum, Power(c));
  }

  HWY_INLINE FloatVector Score(int c) const { return LoadFirst(scores[c], count); }
  HWY_INLINE FloatVector Power(int c) const { return ExpOfNegative(hn::Sub(Score(c), highest)); }

  Strided<const float> scores;
  int channels, count;
  FloatVector highest, sum;
};

void Probabilities(const Planes& p, const float* scores, float* out) {
#pragma omp parallel for collapse(2)
  for (int image = 0; image < p.batch; ++image) {
    for (int first = 0; first < p.size; first += kFloats) {
      const size_t index = size_t(image) * p.channels * p.size + first;
      const SoftmaxColumn column(p, scores + index, p.size - first);
      for (int c = 0; c < p.channels; ++c) {
        StoreFirst(hn::Div(column.Power(c), column.sum), out + index + size_t(c) * p.size,
                   column.count);
      }
    }
  }
}

HWY_INLINE float ColumnLoss(const Planes& p, const float* scores, const int* labels, int count,
                            float scale, float* diff) {
  const Floats d;
  HWY_ALIGN float lanes[kFloats];
  for (int i = 0; i < kFloats; ++i) lanes[i] = i < count ? labels[i] : -1;
  const FloatVector label = hn::Load(d, lanes);
  const auto counted = hn::Ge(label, hn::Zero(d));
  if (hn::AllFalse(d, counted)) {
    for (size_t c = 0; diff && c < size_t(p.channels); ++c) ClearRun(count, diff + c * p.size);
    return 0;
  }

  const SoftmaxColumn column(p, scores, count);
  FloatVector own = column.highest;
  for (int c = 0; c < p.channels; ++c) {
    const auto is_own = hn::Eq(label, hn::Set(d, float(c)));
    own = hn::IfThenElse(is_own, column.Score(c), own);
    if (!diff) continue;
    const FloatVector error =
        hn::Sub(hn::Div(column.Power(c), column.sum), hn::IfThenElseZero(is_own, hn::Set(d, 1.f)));
    StoreFirst(hn::IfThenElseZero(counted, hn::Mul(error, hn::Set(d, scale))),
               diff + size_t(c) * p.size, count);
  }
  FloatVector loss = hn::Add(hn::Log(d, column.sum), hn::Sub(column.highest, own));
  const FloatVector most = hn::Set(d, -std::log(FLT_MIN));  // Caffe's limit
  loss = hn::IfThenElse(hn::Gt(loss, most), most, loss);
  loss = hn::IfThenElse(hn::Eq(column.sum, column.sum), loss, column.sum);  // Log loses a NaN
  return hn::GetLane(hn::SumOfLanes(d, hn::IfThenElseZero(counted, loss)));
}

double Loss(const Planes& p, const float* scores, const int* labels, float scale, float* diff) {
  const int per_image = DivideUp(p.size, kFloats);
  std::vector<float> losses(size_t(p.batch) * per_image);
#pragma omp parallel for
  for (size_t i = 0; i < losses.size(); ++i) {
    const size_t image = i / per_image, first = i % per_image * kFloats;
    const size_t index = image * p.channels * p.size + first;
    losses[i] =
        ColumnLoss(p, scores + index, labels + image * p.size + first,
                   std::min<int>(kFloats, p.size - first), scale, diff ? diff + index : nullptr);
  }
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::dcn {

HWY_EXPORT(Probabilities);
HWY_EXPORT(Loss);

void Softmax(const Planes& planes, const float* scores, float* probabilities) {
  HWY_DYNAMIC_DISPATCH(Probabilities)(planes, scores, probabilities);
}

double SoftmaxLoss(const Planes& planes, const float* scores, const int* labels, float scale,
                   float* diff) {
  return HWY_DYNAMIC_DISPATCH(Loss)(planes, scores, labels, scale, diff);
}

}  // namespace caffe::dcn
#endif  // HWY_ONCE
