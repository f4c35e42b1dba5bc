#include "caffe/dcn/sample_view.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>

namespace caffe::dcn {
namespace {

// caffe_dcn.preprocessing applies the same rule before prediction.
double BaseScale(const ImageSampleDataParameter& param, cv::Size size) {
  const double short_side = std::min(size.width, size.height);
  const double long_side = std::max(size.width, size.height);
  const double scale = param.short_side() ? param.short_side() / short_side : 1;
  return param.max_long_side() ? std::min(scale, param.max_long_side() / long_side) : scale;
}

cv::Mat Apply(const SampleView& view, const cv::Mat& source, int interpolation) {
  cv::Mat scaled;
  cv::resize(source, scaled, view.scaled, 0, 0, interpolation);
  cv::Mat window = scaled(view.crop);
  if (view.mirrored) cv::flip(window, window, 1);
  return window;
}

}  // namespace

SampleView SampleView::Choose(const ImageSampleDataParameter& param, Phase phase, cv::Size original,
                              std::mt19937& random) {
  const bool training = phase == TRAIN;
  double scale = BaseScale(param, original);
  if (training && param.scale_factors_size()) {
    scale *= param.scale_factors(random() % param.scale_factors_size());
  } else if (training) {
    const double draw = std::uniform_real_distribution<>()(random);
    scale *= param.min_scale() * std::pow(double(param.max_scale()) / param.min_scale(), draw);
  }
  const auto scale_side = [&](int side) { return std::max(1, cvRound(side * scale)); };
  const auto crop_side = [&](int side, uint32_t limit) {
    const int kept = limit ? std::min<uint32_t>(side, limit) : side;
    const int start =
        training ? std::uniform_int_distribution<>(0, side - kept)(random) : (side - kept) / 2;
    return cv::Range(start, start + kept);
  };

  SampleView view;
  view.original = original;
  view.scaled = {scale_side(original.width), scale_side(original.height)};
  const cv::Range rows = crop_side(view.scaled.height, param.crop_height());
  const cv::Range columns = crop_side(view.scaled.width, param.crop_width());
  view.crop = {columns.start, rows.start, columns.size(), rows.size()};
  view.mirrored = training && param.mirror() && random() % 2;
  return view;
}

// The exact modes give the same pixels on every CPU and OpenCV build, Python's included.
cv::Mat SampleView::OfImage(const cv::Mat& image) const {
  return Apply(*this, image, cv::INTER_LINEAR_EXACT);
}

cv::Mat SampleView::OfMask(const cv::Mat& mask) const {
  return Apply(*this, mask, cv::INTER_NEAREST_EXACT);
}

std::optional<Box<double>> SampleView::OfBox(const Box<double>& box) const {
  const Box<double> whole =
      box.Scaled(double(scaled.width) / original.width, double(scaled.height) / original.height)
          .Clipped(scaled.height, scaled.width);
  const Box<double> moved = whole.Moved(-crop.x, -crop.y);
  const Box<double> seen = moved.Clipped(crop.height, crop.width);
  if (!(whole.width() > 0 && whole.height() > 0 && IoU(moved, seen) >= 0.5)) return std::nullopt;
  return mirrored ? seen.Mirrored(crop.width) : seen;
}

}  // namespace caffe::dcn
