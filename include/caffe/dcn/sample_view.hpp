#ifndef CAFFE_DCN_SAMPLE_VIEW_HPP_
#define CAFFE_DCN_SAMPLE_VIEW_HPP_

#include <opencv2/core.hpp>
#include <optional>
#include <random>

#include "caffe/kernels/boxes.hpp"
#include "caffe/proto/caffe.pb.h"

namespace caffe::dcn {

// How the network sees one sample: scaled, then cropped, then perhaps mirrored. It is chosen once
// and applied to the image and to each of its annotations.
struct SampleView {
  cv::Size original, scaled;
  cv::Rect crop;
  bool mirrored;

  static SampleView Choose(const ImageSampleDataParameter& param, Phase phase, cv::Size original,
                           std::mt19937& random);

  cv::Mat OfImage(const cv::Mat& image) const;
  cv::Mat OfMask(const cv::Mat& mask) const;
  // Clipped to the view. Nothing if less than that share of the box's part of the image remains.
  std::optional<Box<double>> OfBox(const Box<double>& box, double least_seen) const;
};

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_SAMPLE_VIEW_HPP_
