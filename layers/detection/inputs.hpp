// Reading and checking the settings and blobs that the detection layers have in common.
#ifndef CAFFE_DCN_DETECTION_INPUTS_HPP_
#define CAFFE_DCN_DETECTION_INPUTS_HPP_

#include <cmath>
#include <vector>

#include "caffe/dcn/layer_checks.hpp"
#include "caffe/kernels/anchors.hpp"
#include "caffe/kernels/box_sampling.hpp"

namespace caffe::dcn {

inline float Fraction(const LayerParameter& layer, const char* name, float value) {
  Require(value >= 0 && value <= 1, layer, name, " must be from 0 to 1, got ", value);
  return value;
}

template <typename Dtype, typename Param>
Anchors<Dtype> ReadAnchors(const LayerParameter& layer, const Param& p) {
  constexpr int kMaxSize = 1 << 14;
  const auto list = [&](const char* name, const auto& given, std::vector<float> usual) {
    for (const float value : given) Positive(layer, name, value);
    return given.empty() ? usual : std::vector<float>(given.begin(), given.end());
  };
  Anchors<Dtype> anchors;
  anchors.stride = InRange(layer, "feat_stride", p.feat_stride(), 1, kMaxSize);
  const int base_size = InRange(layer, "base_size", p.base_size(), 1, kMaxSize);
  for (const float ratio : list("ratio", p.ratio(), kUsualRatios)) {
    for (const float scale : list("scale", p.scale(), kUsualScales)) {
      anchors.AddShape(base_size, ratio, scale);
      Require(anchors.shapes.back().area() > 0, layer, "ratio ", ratio, " and scale ", scale,
              " give an empty anchor at base_size ", base_size);
    }
  }
  return anchors;
}

template <typename Dtype>
void FitAnchors(const LayerParameter& layer, const Blob<Dtype>& map, Anchors<Dtype>& anchors) {
  RequireMaps(layer, map.shape());
  Require(map.shape(0) == 1, layer, "takes 1 image at a time, got ", map.shape(0));
  anchors.height = map.shape(2);
  anchors.width = map.shape(3);
  RequireCountable(layer, "the deltas", {4, anchors.per_cell(), anchors.height, anchors.width});
}

template <typename Dtype, typename List>
Deltas<Dtype> ReadDeviations(const LayerParameter& layer, const List& given) {
  Require(given.size() == 0 || given.size() == 4, layer, "std takes 0 or 4 values, got ",
          given.size());
  Deltas<Dtype> deviations{1, 1, 1, 1};
  for (int i = 0; i < given.size(); ++i) deviations[i] = Positive(layer, "std", given[i]);
  return deviations;
}

template <typename Dtype>
void RequireImageInfo(const LayerParameter& layer, const Blob<Dtype>& info) {
  Require(info.count() == 3, layer, "im_info must have shape (1, 3), got ",
          ShapeText(info.shape()));
}

// An input that nobody has filled, as under `caffe time`, gives `unset`.
template <typename Dtype>
ImageInfo<Dtype> ReadImageInfo(const LayerParameter& layer, const Blob<Dtype>& info,
                               const ImageInfo<Dtype>& unset) {
  const Dtype* v = info.cpu_data();
  if (v[0] == 0 && v[1] == 0 && v[2] == 0) return unset;
  Require(v[0] >= 1 && v[1] >= 1 && v[2] > 0 && std::isfinite(v[0] + v[1] + v[2]), layer,
          "im_info must hold the input's height, width and scale, got ", v[0], ", ", v[1], ", ",
          v[2]);
  return {v[0], v[1], v[2]};
}

template <typename Dtype>
ImageInfo<Dtype> WholeMap(const Anchors<Dtype>& anchors) {
  return {Dtype(anchors.height) * anchors.stride, Dtype(anchors.width) * anchors.stride, 1};
}

template <typename Dtype>
std::vector<Box<Dtype>> ReadRois(const LayerParameter& layer, const Blob<Dtype>& rois) {
  std::vector<Box<Dtype>> boxes;
  for (int i = 0; i < rois.shape(0); ++i) {
    const Dtype* row = rois.cpu_data() + 5 * i;
    Require(row[0] == 0, layer, "takes 1 image at a time, but roi ", i, " is of image ", row[0]);
    boxes.push_back(Box<Dtype>::Read(row + 1));
  }
  return boxes;
}

// Rows of class 0 are padding.
template <typename Dtype>
Objects<Dtype> ReadObjects(const LayerParameter& layer, const Blob<Dtype>& gt_boxes, int classes) {
  Objects<Dtype> objects;
  for (int i = 0; i < gt_boxes.shape(0); ++i) {
    const Dtype* row = gt_boxes.cpu_data() + 5 * i;
    const auto box = Box<Dtype>::Read(row);
    const Dtype label = row[4];
    Require(label >= kCrowd && label < classes && label == std::floor(label), layer,
            "gt_boxes row ", i, " must end in a class from 1 to ", classes - 1, ", got ", label);
    if (label == 0) continue;
    Require(box.width() > 0 && box.height() > 0 && std::isfinite(box.area()), layer,
            "gt_boxes row ", i, " is no box: ", box.x1, ", ", box.y1, ", ", box.x2, ", ", box.y2);
    (label > 0         ? objects.boxes
     : label == kCrowd ? objects.crowds
                       : objects.difficult)
        .push_back(box);
    if (label > 0) objects.labels.push_back(label);
  }
  return objects;
}

// Fills a top, and returns its values.
template <typename Dtype>
Dtype* Filled(Blob<Dtype>* top, double value) {
  std::fill_n(top->mutable_cpu_data(), top->count(), Dtype(value));
  return top->mutable_cpu_data();
}

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_DETECTION_INPUTS_HPP_
