#include <limits>

#include "caffe/layers/detection_layers.hpp"
#include "inputs.hpp"

namespace caffe {
namespace {

// py-faster-rcnn divides a region by the scale first. The box then returns to the network's input.
template <typename T>
dcn::Box<T> DecodeOnPhoto(const dcn::Box<T>& roi, const dcn::Deltas<T>& deltas,
                          const dcn::ImageInfo<T>& image) {
  const T s = image.scale;
  const auto stretch = [&](T side) { return side / std::max<T>(std::round(side / s), 1); };
  return dcn::Decode<T>({roi.x1 / s, roi.y1 / s, roi.x2 / s, roi.y2 / s}, deltas)
      .PixelLarger()
      .Scaled(stretch(image.width), stretch(image.height));
}

}  // namespace

template <typename Dtype>
void DecodeBoxesLayer<Dtype>::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  dcn::RequireBottoms(layer, bottom, 3, 3, "rois, deltas and im_info");
  dcn::RequireNewTops(layer, bottom, top, 1, 1);
  deviations_ = dcn::ReadDeviations<Dtype>(layer, layer.decode_boxes_param().std());
}

template <typename Dtype>
void DecodeBoxesLayer<Dtype>::Reshape(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  dcn::RequireRowsOfFive(layer, "the rois", *bottom[0]);
  const int rois = bottom[0]->shape(0);
  const Blob<Dtype>& deltas = *bottom[1];
  dcn::Require(deltas.num_axes() >= 2 && deltas.shape(0) == rois && deltas.count(1) > 0 &&
                   deltas.count(1) % 4 == 0,
               layer, "the deltas must have shape (", rois, ", a multiple of 4), got ",
               dcn::ShapeText(deltas.shape()));
  dcn::RequireImageInfo(layer, *bottom[2]);
  dcn::ReshapeTop(layer, top[0], {rois, deltas.count(1) / 4, 4});
}

template <typename Dtype>
void DecodeBoxesLayer<Dtype>::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  constexpr Dtype kEndless = std::numeric_limits<Dtype>::max();
  const auto image = dcn::ReadImageInfo(this->layer_param_, *bottom[2], {kEndless, kEndless, 1});
  const auto rois = dcn::ReadRois(this->layer_param_, *bottom[0]);
  if (rois.empty()) return;
  const Dtype* predicted = bottom[1]->cpu_data();
  Dtype* boxes = top[0]->mutable_cpu_data();
  const int per_roi = top[0]->shape(1), count = top[0]->count(0, 2);
  const bool on_photo = this->layer_param_.decode_boxes_param().py_faster_rcnn();
#pragma omp parallel for
  for (int i = 0; i < count; ++i) {
    dcn::Deltas<Dtype> deltas;
    for (int k = 0; k < 4; ++k) deltas[k] = predicted[4 * i + k] * deviations_[k];
    const auto box = on_photo ? DecodeOnPhoto(rois[i / per_roi], deltas, image)
                              : dcn::Decode(rois[i / per_roi], deltas);
    box.Clipped(image.height, image.width).Write(boxes + 4 * i);
  }
}

INSTANTIATE_CLASS(DecodeBoxesLayer);
REGISTER_LAYER_CLASS(DecodeBoxes);

}  // namespace caffe
