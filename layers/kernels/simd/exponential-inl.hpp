// The exponential that softmax needs.
#if defined(CAFFE_KERNELS_EXPONENTIAL_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_EXPONENTIAL_INL_HPP_
#undef CAFFE_KERNELS_EXPONENTIAL_INL_HPP_
#else
#define CAFFE_KERNELS_EXPONENTIAL_INL_HPP_
#endif

#include <initializer_list>

#include "simd/runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// For x <= 0. Results too small to matter become 0, as arithmetic on denormals is very slow.
HWY_INLINE FloatVector ExpOfNegative(FloatVector x) {
  const Floats d;
  const FloatVector least = hn::Set(d, -70.f);
  // e^x = 2^n e^r, with n whole and |r| <= ln(2) / 2, where Taylor's series is within 2e-7.
  const FloatVector n = hn::Round(hn::Mul(x, hn::Set(d, 1.44269504f)));
  FloatVector r = hn::MulAdd(n, hn::Set(d, -0.693359375f), x);  // ln(2), in two parts
  r = hn::MulAdd(n, hn::Set(d, 2.12194440e-4f), r);
  FloatVector series = hn::Set(d, 1.f / 720);
  for (const float term : {1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1.f, 1.f}) {
    series = hn::MulAdd(series, r, hn::Set(d, term));
  }
  const hn::RebindToSigned<Floats> di;
  const auto exponent = hn::ShiftLeft<23>(hn::NearestInt(n));
  const FloatVector power = hn::BitCast(d, hn::Add(hn::BitCast(di, series), exponent));
  return hn::IfThenElse(hn::Eq(x, x), hn::IfThenElseZero(hn::Ge(x, least), power), x);
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
