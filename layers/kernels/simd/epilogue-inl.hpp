// Writes results through an Epilogue while they are still in cache.
#if defined(CAFFE_KERNELS_EPILOGUE_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_EPILOGUE_INL_HPP_
#undef CAFFE_KERNELS_EPILOGUE_INL_HPP_
#else
#define CAFFE_KERNELS_EPILOGUE_INL_HPP_
#endif

#include <cmath>
#include <cstddef>

#include "caffe/kernels/elementwise.hpp"
#include "simd/runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// Finishes `count` values of one channel, which belong at `index` of the output.
HWY_INLINE void FinishRun(const Epilogue& e, int channel, const float* values, int count,
                          float* out, size_t index) {
  const Floats d;
  const FloatVector scale = hn::Set(d, e.scale ? e.scale[channel] : 1);
  const FloatVector shift = hn::Set(d, e.shift ? e.shift[channel] : 0);
  const FloatVector floor = hn::Set(d, e.relu ? 0 : -INFINITY);
  const float* addend = e.addend ? e.addend + index : nullptr;
  out += index;
  for (int i = 0; i < count; i += kFloats) {
    FloatVector x = hn::MulAdd(LoadFirst(values + i, count - i), scale, shift);
    if (addend) x = hn::Add(x, LoadFirst(addend + i, count - i));
    // Not Max, which would hide a NaN.
    StoreFirst(hn::IfThenElse(hn::Lt(x, floor), floor, x), out + i, count - i);
  }
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
