// The exponential that softmax needs.
#if defined(CAFFE_KERNELS_EXPONENTIAL_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_EXPONENTIAL_INL_HPP_
#undef CAFFE_KERNELS_EXPONENTIAL_INL_HPP_
#else
#define CAFFE_KERNELS_EXPONENTIAL_INL_HPP_
#endif

#include "hwy/contrib/math/math-inl.h"
#include "runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// For x <= 0. Results too small to matter become 0, as arithmetic on denormals is very slow.
HWY_INLINE FloatVector ExpOfNegative(FloatVector x) {
  const Floats d;
  const FloatVector least = hn::Set(d, -70.f);
  const FloatVector power = hn::Exp(d, hn::Max(x, least));
  return hn::IfThenElse(hn::Eq(x, x), hn::IfThenElseZero(hn::Ge(x, least), power), x);
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
