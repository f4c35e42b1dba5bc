// What makes offsets learn quickly and stay on the map. T is float or double.
#ifndef CAFFE_KERNELS_OFFSET_LEARNING_HPP_
#define CAFFE_KERNELS_OFFSET_LEARNING_HPP_

#include <cstdint>

#include "caffe/kernels/conv_geometry.hpp"
#include "caffe/kernels/roi_pooling.hpp"

namespace caffe::dcn {

// A layer with inputs (batch, channels, pixels) and weights (outputs, channels, taps).
struct PredictorShape {
  int batch, channels, pixels, outputs, taps;
};

// Turns the weights' gradient into a direction that is blind to the inputs' mean, and along which
// the outputs change by a root mean square of about 1.
template <typename T>
void ToUnitStep(const PredictorShape& shape, const T* inputs, T* gradient);

// The same for a bias.
template <typename T>
void ToUnitStep(int count, T* gradient);

struct OffsetSummary {
  double size = 0;  // root mean square
  int64_t began_on_map = 0, left_map = 0;
};

// Adds the pull to `diff`, for the samples that begin on the map and have strayed off it.
template <typename T>
OffsetSummary PullBack(const ConvGeometry& geometry, const T* offset, T pull, T* diff);

// The same for the centres of bins.
template <typename T>
OffsetSummary PullBack(const RoiGeometry& geometry, const T* rois, const T* offset, T pull,
                       T* diff);

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_OFFSET_LEARNING_HPP_
