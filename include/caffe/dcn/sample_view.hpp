#ifndef CAFFE_DCN_SAMPLE_VIEW_HPP_
#define CAFFE_DCN_SAMPLE_VIEW_HPP_

#include <opencv2/core.hpp>
#include <random>

#include "caffe/proto/caffe.pb.h"

namespace caffe::dcn {

// How the network sees one sample: scaled, then cropped, then perhaps mirrored. It is chosen once
// and applied to the image and to each of its annotations.
struct SampleView {
  cv::Size scaled;
  cv::Rect crop;
  bool mirrored;

  static SampleView Choose(const ImageSampleDataParameter& param, Phase phase, cv::Size original,
                           std::mt19937& random);

  cv::Mat OfImage(const cv::Mat& image) const;
  cv::Mat OfMask(const cv::Mat& mask) const;
};

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_SAMPLE_VIEW_HPP_
