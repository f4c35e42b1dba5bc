#include "caffe/layers/interp_layer.hpp"

#include "caffe/dcn/layer_checks.hpp"

namespace caffe {

template <typename Dtype>
void InterpLayer<Dtype>::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  const InterpParameter& p = layer.interp_param();
  dcn::RequireBottoms(layer, bottom, 1, 1, "data");
  dcn::RequireNewTops(layer, bottom, top, 1, 1);
  constexpr int kMost = 1 << 24;
  dcn::InRange(layer, "zoom_factor", p.zoom_factor(), 1, kMost);
  dcn::InRange(layer, "shrink_factor", p.shrink_factor(), 1, kMost);
  dcn::InRange(layer, "pad_beg", p.pad_beg(), -kMost, 0);
  dcn::InRange(layer, "pad_end", p.pad_end(), -kMost, 0);
  dcn::Require(p.has_zoom_factor() || p.has_shrink_factor() || (p.has_height() && p.has_width()),
               layer, "needs zoom_factor, shrink_factor, or height and width");
}

template <typename Dtype>
dcn::InterpAxis InterpLayer<Dtype>::Axis(int input, const char* name, int given) const {
  const LayerParameter& layer = this->layer_param_;
  const InterpParameter& p = layer.interp_param();
  const int kept = input + p.pad_beg() + p.pad_end();
  dcn::Require(kept > 0, layer, "pad_beg and pad_end crop away all of the ", name, " of ", input);
  // DeepLab's order of precedence: one factor, then the size, then both factors.
  const bool sized =
      p.has_height() && p.has_width() && p.has_zoom_factor() == p.has_shrink_factor();
  const int64_t output =
      sized ? given : int64_t{kept - 1} / p.shrink_factor() * p.zoom_factor() + 1;
  return {input, -p.pad_beg(), kept, dcn::InRange(layer, name, output, 1, 1 << 24)};
}

template <typename Dtype>
void InterpLayer<Dtype>::Reshape(const Blobs& bottom, const Blobs& top) {
  const Blob<Dtype>& data = *bottom[0];
  const InterpParameter& p = this->layer_param_.interp_param();
  dcn::RequireMaps(this->layer_param_, data.shape());
  geometry_ = {data.count(0, 2), Axis(data.height(), "height", p.height()),
               Axis(data.width(), "width", p.width())};
  dcn::ReshapeTop(this->layer_param_, top[0],
                  {data.num(), data.channels(), geometry_.y.output, geometry_.x.output});
}

template <typename Dtype>
void InterpLayer<Dtype>::ForwardOn(Device<Dtype> device, const Blobs& bottom, const Blobs& top) {
  if (geometry_.planes == 0) return;
  DCN_KERNEL(device, InterpForward)(geometry_, device.data(bottom[0]), device.mutable_data(top[0]));
}

template <typename Dtype>
void InterpLayer<Dtype>::BackwardOn(Device<Dtype> device, const Blobs& top,
                                    const vector<bool>& propagate_down, const Blobs& bottom) {
  if (geometry_.planes == 0 || !propagate_down[0]) return;
  DCN_KERNEL(device, InterpBackward)(geometry_, device.diff(top[0]),
                                     device.mutable_diff(bottom[0]));
}

INSTANTIATE_CLASS(InterpLayer);
REGISTER_LAYER_CLASS(Interp);

}  // namespace caffe
