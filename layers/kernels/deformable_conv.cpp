// Compiles deformable convolution for each SIMD target, and picks the best one at run time.
#include "caffe/kernels/deformable_conv.hpp"

#include <type_traits>

#include "simd_targets.hpp"

#define HWY_TARGET_INCLUDE "deformable_conv.cpp"
#include "hwy/foreach_target.h"

#include "deformable_conv_backward-inl.hpp"
#include "deformable_conv_forward-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

template <typename T>
void Forward(const ConvGeometry& g, const ConvOperands<const T>& in, T* top) {
  RunAtBlockWidth<ForwardPass, T>(g, in, top);
}

template <typename T>
void Backward(const ConvGeometry& g, const ConvOperands<const T>& in, const T* top_diff,
              const ConvOperands<T>& diff) {
  RunAtBlockWidth<BackwardPass, T>(g, in, top_diff, diff);
}

// Highway 1.0 dispatches on plain names only.
constexpr auto& ForwardFloat = Forward<float>;
constexpr auto& ForwardDouble = Forward<double>;
constexpr auto& BackwardFloat = Backward<float>;
constexpr auto& BackwardDouble = Backward<double>;

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::dcn {

HWY_EXPORT(ForwardFloat);
HWY_EXPORT(ForwardDouble);
HWY_EXPORT(BackwardFloat);
HWY_EXPORT(BackwardDouble);

template <typename T>
void DeformableConvForward(const ConvGeometry& geometry, const ConvOperands<const T>& in, T* top) {
  if constexpr (std::is_same_v<T, float>) {
    HWY_DYNAMIC_DISPATCH(ForwardFloat)(geometry, in, top);
  } else {
    HWY_DYNAMIC_DISPATCH(ForwardDouble)(geometry, in, top);
  }
}

template <typename T>
void DeformableConvBackward(const ConvGeometry& geometry, const ConvOperands<const T>& in,
                            const T* top_diff, const ConvOperands<T>& diff) {
  if constexpr (std::is_same_v<T, float>) {
    HWY_DYNAMIC_DISPATCH(BackwardFloat)(geometry, in, top_diff, diff);
  } else {
    HWY_DYNAMIC_DISPATCH(BackwardDouble)(geometry, in, top_diff, diff);
  }
}

template void DeformableConvForward(const ConvGeometry&, const ConvOperands<const float>&, float*);
template void DeformableConvForward(const ConvGeometry&, const ConvOperands<const double>&,
                                    double*);
template void DeformableConvBackward(const ConvGeometry&, const ConvOperands<const float>&,
                                     const float*, const ConvOperands<float>&);
template void DeformableConvBackward(const ConvGeometry&, const ConvOperands<const double>&,
                                     const double*, const ConvOperands<double>&);

}  // namespace caffe::dcn
#endif  // HWY_ONCE
