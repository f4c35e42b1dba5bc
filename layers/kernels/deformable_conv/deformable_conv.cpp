// Compiles deformable convolution for each SIMD target, and picks the best one at run time.
#include "caffe/kernels/deformable_conv.hpp"

#include "simd/dispatch.hpp"

#define HWY_TARGET_INCLUDE "deformable_conv/deformable_conv.cpp"
#include "hwy/foreach_target.h"

#include "deformable_conv/deformable_conv_backward-inl.hpp"
#include "deformable_conv/deformable_conv_forward-inl.hpp"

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

DCN_NAME_BOTH_TYPES(Forward);
DCN_NAME_BOTH_TYPES(Backward);

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::dcn {

DCN_EXPORT_BOTH_TYPES(Forward);
DCN_EXPORT_BOTH_TYPES(Backward);

template <typename T>
void DeformableConvForward(const ConvGeometry& geometry, const ConvOperands<const T>& in, T* top) {
  DCN_DISPATCH(Forward, T)(geometry, in, top);
}

template <typename T>
void DeformableConvBackward(const ConvGeometry& geometry, const ConvOperands<const T>& in,
                            const T* top_diff, const ConvOperands<T>& diff) {
  DCN_DISPATCH(Backward, T)(geometry, in, top_diff, diff);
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
