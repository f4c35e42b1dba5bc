// Vector types, and the two operations that turn a square of them on its side.
// Like every *-inl.hpp file, Highway includes this once for each SIMD target.
#if defined(CAFFE_KERNELS_VECTORS_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_VECTORS_INL_HPP_
#undef CAFFE_KERNELS_VECTORS_INL_HPP_
#else
#define CAFFE_KERNELS_VECTORS_INL_HPP_
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Lanes of the widest vector.
template <typename T>
constexpr int kLanes = static_cast<int>(hn::MaxLanes(hn::ScalableTag<T>()));

// Unrolls by construction: vectors in an array stay in registers only if every index is constant.
#define DCN_UNROLL _Pragma("GCC unroll 16")

// Transposes kWidth vectors of kWidth lanes. Each round is a perfect unshuffle of all the values.
template <class D, int kWidth>
HWY_INLINE void Transpose([[maybe_unused]] D d, hn::Vec<D> (&rows)[kWidth]) {
  if constexpr (kWidth > 1) {
    DCN_UNROLL
    for (int round = 0; round < __builtin_ctz(kWidth); ++round) {
      hn::Vec<D> next[kWidth];
      DCN_UNROLL
      for (int i = 0; i < kWidth / 2; ++i) {
        next[i] = ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
        next[i + kWidth / 2] = ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
      }
      DCN_UNROLL
      for (int i = 0; i < kWidth; ++i) rows[i] = next[i];
    }
  }
}

// Lane i of the result is the sum of the lanes of rows[i]. Far cheaper than one sum at a time.
template <int kCount, class D>
HWY_INLINE hn::Vec<D> SumEach([[maybe_unused]] D d, const hn::Vec<D>* rows) {
  if constexpr (kCount == 1) {
    return rows[0];
  } else {
    const auto low = SumEach<kCount / 2>(d, rows);
    const auto high = SumEach<kCount / 2>(d, rows + kCount / 2);
    return hn::Add(ConcatEven(d, high, low), ConcatOdd(d, high, low));
  }
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
