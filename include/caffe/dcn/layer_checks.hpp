// Checks of settings and shapes that several layers make.
#ifndef CAFFE_DCN_LAYER_CHECKS_HPP_
#define CAFFE_DCN_LAYER_CHECKS_HPP_

#include <algorithm>
#include <climits>
#include <cstdint>
#include <string>
#include <vector>

#include "caffe/blob.hpp"
#include "caffe/dcn/errors.hpp"
#include "caffe/kernels/limits.hpp"

namespace caffe::dcn {

inline int InRange(const LayerParameter& layer, const std::string& name, int64_t value, int least,
                   int most) {
  Require(value >= least && value <= most, layer, name, " must be from ", least, " to ", most,
          ", got ", value);
  return value;
}

// Caffe aborts on a blob that an int cannot count.
inline void RequireCountable(const LayerParameter& layer, const char* what,
                             const std::vector<int>& shape) {
  double count = 1;
  for (int size : shape) count *= std::max(size, 1);
  if (count > INT_MAX) {
    Fail(layer, what, " may hold at most ", INT_MAX, " values, got shape ", ShapeText(shape));
  }
}

inline void RequireMaps(const LayerParameter& layer, const std::vector<int>& shape) {
  if (shape.size() != 4 || std::count(shape.begin() + 1, shape.end(), 0)) {
    Fail(layer, "the data must have 4 axes (N, C, H, W) with C, H and W above 0, got ",
         ShapeText(shape));
  }
  Require((int64_t{shape[2]} + 3) * (int64_t{shape[3]} + 1) <= kMaxMapCells, layer,
          "a map may have at most about ", kMaxMapCells, " pixels, got ", shape[2], " x ",
          shape[3]);
}

template <typename Blobs>
void RequireOneNewTop(const LayerParameter& layer, const Blobs& bottom, const Blobs& top) {
  Require(top.size() == 1, layer, "takes 1 top, got ", top.size());
  Require(std::find(bottom.begin(), bottom.end(), top[0]) == bottom.end(), layer,
          "cannot run in place; give the top a name of its own");
}

template <typename Dtype>
void ReshapeTop(const LayerParameter& layer, Blob<Dtype>* top, const std::vector<int>& shape) {
  RequireCountable(layer, "the top", shape);
  // Caffe aborts when asked for the data of a blob that has always been empty.
  if (shape[0] == 0) top->Reshape(std::vector<int>{1});
  top->Reshape(shape);
}

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_LAYER_CHECKS_HPP_
