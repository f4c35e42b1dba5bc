#include "caffe/layers/dense_crf_layer.hpp"

#include <algorithm>
#include <stdexcept>

#include "caffe/dcn/layer_checks.hpp"

namespace caffe {
namespace {

// The top left corner of each of one image's planes.
template <typename Dtype>
vector<float> Corner(const Blob<Dtype>& blob, int image, int height, int width) {
  vector<float> values;
  values.reserve(size_t(blob.channels()) * height * width);
  for (int c = 0; c < blob.channels(); ++c) {
    for (int y = 0; y < height; ++y) {
      const Dtype* row = blob.cpu_data() + blob.offset(image, c, y);
      values.insert(values.end(), row, row + width);
    }
  }
  return values;
}

template <typename Call>
void NamingLayer(const LayerParameter& layer, Call call) {
  try {
    call();
  } catch (const std::invalid_argument& error) {
    dcn::Fail(layer, error.what());
  }
}

}  // namespace

template <typename Dtype>
void DenseCRFLayer<Dtype>::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  const DenseCRFParameter& p = layer.dense_crf_param();
  const auto list = [](const auto& values) { return vector<float>(values.begin(), values.end()); };
  settings_ = {p.max_iter(),   p.output_probability(), list(p.pos_w()),     list(p.pos_xy_std()),
               list(p.bi_w()), list(p.bi_xy_std()),    list(p.bi_rgb_std())};
  NamingLayer(layer, [&] { dcn::CheckCrfSettings(settings_); });
  dcn::Require(p.pos_w_size() + p.bi_w_size() > 0, layer,
               "needs a kernel: pos_w and pos_xy_std, or bi_w, bi_xy_std and bi_rgb_std");
  dcn::RequireBottoms(layer, bottom, p.bi_w_size() ? 2 : 1, 3, "scores, data_dim and image");
  dcn::RequireNewTops(layer, bottom, top, 1, 1);
  if (bottom.size() == 3 || p.bi_w_size()) images_ = bottom.back();
  if (bottom.size() == (images_ ? 3 : 2)) sizes_ = bottom[1];
}

template <typename Dtype>
void DenseCRFLayer<Dtype>::Reshape(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  const Blob<Dtype>& scores = *bottom[0];
  dcn::RequireMaps(layer, scores.shape());
  if (images_) {
    dcn::RequireShape(layer, "the image", *images_,
                      {scores.num(), 3, scores.height(), scores.width()});
  }
  if (sizes_ && sizes_->count() != 2 * scores.num()) {
    dcn::RequireShape(layer, "data_dim", *sizes_, {scores.num(), 1, 1, 2});
  }
  dcn::ReshapeTop(layer, top[0], scores.shape());
}

template <typename Dtype>
void DenseCRFLayer<Dtype>::Forward_cpu(const Blobs& bottom, const Blobs& top) {
  const Blob<Dtype>& all = *bottom[0];
  Dtype* out = top[0]->mutable_cpu_data();
  std::fill_n(out, top[0]->count(), Dtype(0));
  for (int n = 0; n < all.num(); ++n) {
    const auto side = [&](int axis) {
      const Dtype whole = all.shape(2 + axis),
                  given = sizes_ ? sizes_->cpu_data()[2 * n + axis] : whole;
      dcn::Require(given >= 1, this->layer_param_, "data_dim must be at least 1, got ", given);
      return int(std::min(given, whole));
    };
    const int height = side(0), width = side(1);
    const vector<float> scores = Corner(all, n, height, width);
    const vector<float> image = images_ ? Corner(*images_, n, height, width) : vector<float>();
    vector<float> refined(scores.size());
    NamingLayer(this->layer_param_, [&] {
      dcn::DenseCrf(settings_, {all.channels(), height, width, scores.data(), image.data()},
                    refined.data());
    });
    for (int row = 0; row < all.channels() * height; ++row) {
      std::copy_n(&refined[size_t(row) * width], width,
                  out + all.offset(n, row / height, row % height));
    }
  }
}

INSTANTIATE_CLASS(DenseCRFLayer);
REGISTER_LAYER_CLASS(DenseCRF);

}  // namespace caffe
