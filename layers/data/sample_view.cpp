#include "caffe/dcn/sample_view.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>

#include "caffe/kernels/image_scaling.hpp"

namespace caffe::dcn {
namespace {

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
  double scale =
      ImageScale(original.height, original.width, param.short_side(), param.max_long_side());
  if (training && param.scale_factors_size()) {
    scale *= param.scale_factors(random() % param.scale_factors_size());
  } else if (training) {
    const double draw = std::uniform_real_distribution<>()(random);
    scale *= param.min_scale() * std::pow(double(param.max_scale()) / param.min_scale(), draw);
  }
  const auto crop_side = [&](int side, uint32_t limit) {
    const int kept = limit ? std::min<uint32_t>(side, limit) : side;
    const int start =
        training ? std::uniform_int_distribution<>(0, side - kept)(random) : (side - kept) / 2;
    return cv::Range(start, start + kept);
  };

  SampleView view;
  view.original = original;
  view.scaled = {ScaledSide(original.width, scale), ScaledSide(original.height, scale)};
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

std::optional<Box<double>> SampleView::OfBox(const Box<double>& box, double least_seen) const {
  const Box<double> whole =
      box.Scaled(double(scaled.width) / original.width, double(scaled.height) / original.height)
          .Clipped(scaled.height, scaled.width);
  const Box<double> moved = whole.Moved(-crop.x, -crop.y);
  const Box<double> seen = moved.Clipped(crop.height, crop.width);
  const double share = IoU(moved, seen);
  if (!(share > 0 && share >= least_seen)) return std::nullopt;
  return mirrored ? seen.Mirrored(crop.width) : seen;
}

}  // namespace caffe::dcn
