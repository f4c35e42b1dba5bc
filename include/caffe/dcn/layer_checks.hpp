// Checks of settings and shapes that several layers make.
#ifndef CAFFE_DCN_LAYER_CHECKS_HPP_
#define CAFFE_DCN_LAYER_CHECKS_HPP_

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "caffe/blob.hpp"
#include "caffe/dcn/errors.hpp"
#include "caffe/kernels/limits.hpp"

namespace caffe::dcn {

inline auto SetFields(const google::protobuf::Message& message) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

inline bool IsOwnSettings(const LayerParameter& layer,
                          const google::protobuf::FieldDescriptor& field) {
  return field.message_type() && field.message_type()->name() == layer.type() + "Parameter";
}

// Caffe parses any layer's settings on every layer, and then ignores them.
inline void RequireOwnSettings(const LayerParameter& layer) {
  for (const auto* field : SetFields(layer)) {
    const bool holds_settings = field->message_type() && !field->is_repeated();
    Require(!holds_settings || IsOwnSettings(layer, *field), layer, field->name(),
            " has no effect on it; its settings are those of ", layer.type(), "Parameter");
  }
}

inline int InRange(const LayerParameter& layer, const std::string& name, int64_t value, int least,
                   int most) {
  Require(value >= least && value <= most, layer, name, " must be from ", least, " to ", most,
          ", got ", value);
  return value;
}

inline float Positive(const LayerParameter& layer, const char* name, float value) {
  Require(value > 0 && std::isfinite(value), layer, name, " must be above 0, got ", value);
  return value;
}

// Caffe refuses a blob that an int cannot count.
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

inline std::string CountText(size_t least, size_t most, const std::string& noun) {
  return least == most ? Concat(least, " ", noun, most == 1 ? "" : "s")
                       : Concat(least, " to ", most, " ", noun, "s");
}

template <typename Blobs>
void RequireBottoms(const LayerParameter& layer, const Blobs& bottom, size_t least, size_t most,
                    const char* names) {
  Require(bottom.size() >= least && bottom.size() <= most, layer, "takes ",
          CountText(least, most, "bottom"), " (", names, "), got ", bottom.size());
}

template <typename Blobs>
void RequireNewTops(const LayerParameter& layer, const Blobs& bottom, const Blobs& top,
                    size_t least, size_t most) {
  RequireOwnSettings(layer);
  Require(top.size() >= least && top.size() <= most, layer, "takes ", CountText(least, most, "top"),
          ", got ", top.size());
  Require(std::find_first_of(bottom.begin(), bottom.end(), top.begin(), top.end()) == bottom.end(),
          layer, "cannot run in place; give the top a name of its own");
}

template <typename Dtype>
void RequireShape(const LayerParameter& layer, const char* what, const Blob<Dtype>& blob,
                  const std::vector<int>& shape) {
  if (blob.shape() != shape) {
    Fail(layer, what, " must have shape ", ShapeText(shape), ", got ", ShapeText(blob.shape()));
  }
}

template <typename Dtype>
int RowCount(const Blob<Dtype>& blob) {
  return blob.num_axes() ? blob.shape(0) : 1;
}

// Allows (R, C) for (R, C, 1, 1), as networks with pooled outputs need.
template <typename Dtype>
void RequireLike(const LayerParameter& layer, const char* what, const Blob<Dtype>& blob,
                 const Blob<Dtype>& model) {
  if (blob.count() != model.count() || RowCount(blob) != RowCount(model) || !blob.num_axes()) {
    RequireShape(layer, what, blob, model.shape());
  }
}

template <typename Dtype>
void RequireRowsOfFive(const LayerParameter& layer, const char* what, const Blob<Dtype>& blob) {
  if (blob.num_axes() < 2 || blob.shape(1) != 5 || blob.count(1) != 5) {
    Fail(layer, what, " must have shape (R, 5), got ", ShapeText(blob.shape()));
  }
}

template <typename Dtype>
void ReshapeTop(const LayerParameter& layer, Blob<Dtype>* top, const std::vector<int>& shape) {
  RequireCountable(layer, "the top", shape);
  // Caffe refuses to give the data of a blob that has always been empty.
  if (!shape.empty() && shape[0] == 0) top->Reshape(std::vector<int>{1});
  top->Reshape(shape);
}

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_LAYER_CHECKS_HPP_
