// Compiles RoI pooling for each SIMD target, and picks the best one at run time.
#include "caffe/kernels/roi_pooling.hpp"

#include "simd/dispatch.hpp"

#define HWY_TARGET_INCLUDE "roi/roi_pooling.cpp"
#include "hwy/foreach_target.h"

#include "roi/roi_average_pooling-inl.hpp"
#include "roi/roi_max_pooling-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

template <typename T>
void Pool(const RoiGeometry& g, const RoiInputs<T>& in, T* top) {
  if (g.kind == RoiPooling::kMax) return MaxPooling<T>(g, in).Forward(top);
  AveragePooling<T>(g, in).Forward(top);
}

template <typename T>
void Unpool(const RoiGeometry& g, const RoiInputs<T>& in, const T* top_diff, T* data_diff,
            T* offset_diff) {
  if (!data_diff && !offset_diff) return;
  if (g.kind == RoiPooling::kMax) return MaxPooling<T>(g, in).Backward(top_diff, data_diff);
  AveragePooling<T>(g, in).Backward(top_diff, data_diff, offset_diff);
}

DCN_NAME_BOTH_TYPES(Pool);
DCN_NAME_BOTH_TYPES(Unpool);

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::dcn {

DCN_EXPORT_BOTH_TYPES(Pool);
DCN_EXPORT_BOTH_TYPES(Unpool);

template <typename T>
void RoiPoolingForward(const RoiGeometry& geometry, const RoiInputs<T>& in, T* top) {
  DCN_DISPATCH(Pool, T)(geometry, in, top);
}

template <typename T>
void RoiPoolingBackward(const RoiGeometry& geometry, const RoiInputs<T>& in, const T* top_diff,
                        T* data_diff, T* offset_diff) {
  DCN_DISPATCH(Unpool, T)(geometry, in, top_diff, data_diff, offset_diff);
}

template void RoiPoolingForward(const RoiGeometry&, const RoiInputs<float>&, float*);
template void RoiPoolingForward(const RoiGeometry&, const RoiInputs<double>&, double*);
template void RoiPoolingBackward(const RoiGeometry&, const RoiInputs<float>&, const float*, float*,
                                 float*);
template void RoiPoolingBackward(const RoiGeometry&, const RoiInputs<double>&, const double*,
                                 double*, double*);

}  // namespace caffe::dcn
#endif  // HWY_ONCE
