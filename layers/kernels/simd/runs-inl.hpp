// Runs of floats that need not fill whole vectors, and blocks made of them.
#if defined(CAFFE_KERNELS_RUNS_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_RUNS_INL_HPP_
#undef CAFFE_KERNELS_RUNS_INL_HPP_
#else
#define CAFFE_KERNELS_RUNS_INL_HPP_
#endif

#include <algorithm>
#include <cstddef>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

using Floats = hn::ScalableTag<float>;
using FloatVector = hn::Vec<Floats>;
constexpr int kFloats = kLanes<float>;

// The first `count` values, or a whole vector if there are more, then zeros.
HWY_INLINE FloatVector LoadFirst(const float* values, int count) {
  const Floats d;
  if (count >= kFloats) return hn::LoadU(d, values);
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN float padded[kFloats] = {};
  DCN_UNROLL
  for (int i = 0; i < kFloats - 1; ++i) padded[i] = i < count ? values[i] : 0;
  return hn::Load(d, padded);
#else
  return hn::MaskedLoad(hn::FirstN(d, count), d, values);
#endif
}

HWY_INLINE void StoreFirst(FloatVector vector, float* values, int count) {
  const Floats d;
  if (count >= kFloats) return hn::StoreU(vector, d, values);
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN float padded[kFloats];
  hn::Store(vector, d, padded);
  DCN_UNROLL
  for (int i = 0; i < kFloats - 1; ++i) {
    if (i < count) values[i] = padded[i];
  }
#else
  hn::BlendedStore(vector, hn::FirstN(d, count), d, values);
#endif
}

// Fills the last vector of `to` with zeros.
HWY_INLINE void CopyPadded(const float* from, int count, float* to) {
  for (int i = 0; i < count; i += kFloats) {
    hn::StoreU(LoadFirst(from + i, count - i), Floats(), to + i);
  }
}

HWY_INLINE void CopyRun(const float* from, int count, float* to) {
  for (int i = 0; i < count; i += kFloats) {
    StoreFirst(LoadFirst(from + i, count - i), to + i, count - i);
  }
}

HWY_INLINE void CopyStrided(const float* from, int stride, int count, float* to) {
  if (stride == 1) return CopyRun(from, count, to);
#if HWY_TARGET != HWY_SCALAR
  if (stride == 2) {
    for (int i = 0; i < count; i += kFloats) {
      const int left = 2 * (count - i) - 1;
      const FloatVector low = LoadFirst(from + 2 * i, left);
      const FloatVector high = LoadFirst(from + 2 * i + kFloats, std::max(left - kFloats, 0));
      StoreFirst(ConcatEven(Floats(), high, low), to + i, count - i);
    }
    return;
  }
#endif
  for (int i = 0; i < count; ++i) to[i] = from[i * stride];
}

HWY_INLINE void AddRun(const float* from, int count, float* to) {
  for (int i = 0; i < count; i += kFloats) {
    const int left = count - i;
    StoreFirst(hn::Add(LoadFirst(from + i, left), LoadFirst(to + i, left)), to + i, left);
  }
}

HWY_INLINE void ClearRun(int count, float* to) {
  for (int i = 0; i < count; i += kFloats) StoreFirst(hn::Zero(Floats()), to + i, count - i);
}

template <typename Value>
struct Strided {
  Value* values;
  ptrdiff_t stride;

  Value* operator[](int row) const { return values + row * stride; }
};

// Writes each column as a row, and fills the last vector of that with zeros.
HWY_NOINLINE HWY_MAYBE_UNUSED static void TransposeBlock(Strided<const float> from, int rows,
                                                         int columns, Strided<float> to) {
  const Floats d;
  const int width = std::min(columns, kFloats);
  for (int row = 0; row < rows; row += kFloats) {
    for (int next = 0; next < columns; next += kFloats) {
      const int column = std::min(next, columns - width);  // the last square overlaps its neighbour
      FloatVector square[kFloats];
      const float* source = from[row] + column;
      DCN_UNROLL
      for (int i = 0; i < kFloats; ++i, source += from.stride) {
        square[i] = row + i < rows ? LoadFirst(source, width) : hn::Zero(d);
      }
      Transpose(d, square);
      float* target = to[column] + row;
      DCN_UNROLL
      for (int i = 0; i < kFloats; ++i, target += to.stride) {
        if (i < width) hn::StoreU(square[i], d, target);
      }
    }
  }
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
