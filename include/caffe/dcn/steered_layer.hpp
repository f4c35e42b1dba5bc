#ifndef CAFFE_DCN_STEERED_LAYER_HPP_
#define CAFFE_DCN_STEERED_LAYER_HPP_

#include <cmath>
#include <optional>

#include "caffe/dcn/errors.hpp"
#include "caffe/kernels/offset_learning.hpp"

namespace caffe::dcn {

// A layer whose samples are moved by offsets, as the solver sees it.
class SteeredLayer {
 public:
  bool watched = false;                  // asks the backward pass for a summary
  std::optional<OffsetSummary> summary;  // which it leaves here

 protected:
  static float Pull(const LayerParameter& layer, float given) {
    Require(given >= 0 && std::isfinite(given), layer, "pull must be 0 or more, got ", given);
    return layer.phase() == TRAIN ? given : 0;
  }

  float pull_ = 0;
};

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_STEERED_LAYER_HPP_
