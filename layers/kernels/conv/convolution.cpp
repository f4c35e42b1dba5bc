// Picks the method for a convolution, and the best SIMD target at run time.
#include "caffe/kernels/convolution.hpp"

#include <utility>

#include "simd/dispatch.hpp"

#define HWY_TARGET_INCLUDE "conv/convolution.cpp"
#include "hwy/foreach_target.h"

#include "conv/direct_conv-inl.hpp"
#include "conv/winograd_conv-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

using Winograd = winograd::Convolution;

void Convolve(const ConvGeometry& g, const float* data, const float* weight,
              const Epilogue& epilogue, float* top) {
  if (!winograd::Suits(g)) return DirectForward(g, data, weight, epilogue, top);
  Winograd(g, data, Winograd::kForward).Forward(weight, false, epilogue, top);
}

void ToData(const ConvGeometry& g, const float* top_diff, const float* weight, float* data_diff) {
  if (!winograd::Suits(g)) return DirectDataGradient(g, top_diff, weight, data_diff);
  ConvGeometry back = g;
  std::swap(back.channels, back.outputs);
  for (ConvAxis* axis : {&back.y, &back.x}) {
    axis->input = axis->output();
    axis->pad = 2 * axis->dilation - axis->pad;
  }
  Winograd(back, top_diff, Winograd::kForward).Forward(weight, true, {}, data_diff);
}

void ToWeights(const ConvGeometry& g, const float* data, const float* top_diff,
               float* weight_diff) {
  if (!winograd::Suits(g)) return DirectWeightGradient(g, data, top_diff, weight_diff);
  Winograd(g, data, Winograd::kWeightGradient).AddWeightGradient(top_diff, weight_diff);
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::dcn {

HWY_EXPORT(Convolve);
HWY_EXPORT(ToData);
HWY_EXPORT(ToWeights);
HWY_EXPORT(DirectProduct);

void ConvForward(const ConvGeometry& geometry, const float* data, const float* weight,
                 const Epilogue& epilogue, float* top) {
  HWY_DYNAMIC_DISPATCH(Convolve)(geometry, data, weight, epilogue, top);
}

void ConvDataGradient(const ConvGeometry& geometry, const float* top_diff, const float* weight,
                      float* data_diff) {
  HWY_DYNAMIC_DISPATCH(ToData)(geometry, top_diff, weight, data_diff);
}

void ConvWeightGradient(const ConvGeometry& geometry, const float* data, const float* top_diff,
                        float* weight_diff) {
  HWY_DYNAMIC_DISPATCH(ToWeights)(geometry, data, top_diff, weight_diff);
}

void MultiplyMatrices(const MatrixProduct& product) {
  HWY_DYNAMIC_DISPATCH(DirectProduct)(product);
}

}  // namespace caffe::dcn
#endif  // HWY_ONCE
