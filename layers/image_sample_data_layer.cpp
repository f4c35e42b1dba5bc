#include "caffe/layers/image_sample_data_layer.hpp"

#include <algorithm>
#include <opencv2/imgcodecs.hpp>
#include <string>
#include <utility>

#include "caffe/dcn/errors.hpp"
#include "caffe/dcn/sample_view.hpp"

namespace caffe {
namespace {

using dcn::Require;

constexpr int kIgnoreLabel = 255;
constexpr uint32_t kMaxPrefetch = 64;

cv::Mat Decode(const string& file, int flags) {
  if (file.empty()) return {};
  return cv::imdecode({reinterpret_cast<const uchar*>(file.data()), int(file.size())}, flags);
}

struct Example {
  cv::Mat image, mask;
};

Example Augment(const LayerParameter& layer, const ImageSample& sample, bool with_mask,
                std::mt19937& random) {
  const cv::Mat image = Decode(sample.image(), cv::IMREAD_COLOR | cv::IMREAD_IGNORE_ORIENTATION);
  if (image.empty()) throw std::runtime_error("cannot decode the image of " + sample.name());
  const auto view =
      dcn::SampleView::Choose(layer.image_sample_data_param(), layer.phase(), image.size(), random);
  if (!with_mask) return {view.OfImage(image), {}};

  const cv::Mat mask = Decode(sample.mask(), cv::IMREAD_UNCHANGED);
  if (mask.type() != CV_8UC1 || mask.size() != image.size()) {
    throw std::runtime_error(sample.name() + " needs an 8-bit grey mask of its image's size");
  }
  return {view.OfImage(image), view.OfMask(mask)};
}

// Writes one channel, less `mean`, into the top left corner of a plane.
template <typename Dtype>
void CopyChannel(const cv::Mat& from, int channel, Dtype mean, Dtype* plane, int plane_width) {
  const int channels = from.channels();
  for (int y = 0; y < from.rows; ++y, plane += plane_width) {
    const uchar* row = from.ptr(y) + channel;
    for (int x = 0; x < from.cols; ++x) plane[x] = row[x * channels] - mean;
  }
}

}  // namespace

template <typename Dtype>
void ImageSampleDataLayer<Dtype>::CheckBlobCounts(const Blobs& bottom, const Blobs& top) {
  Require(bottom.empty(), this->layer_param_, "takes no bottoms, got ", bottom.size());
  Require(top.size() == 1 || top.size() == 2, this->layer_param_,
          "takes 1 or 2 tops (data and optionally label), got ", top.size());
}

template <typename Dtype>
void ImageSampleDataLayer<Dtype>::LayerSetUp(const Blobs& /*bottom*/, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  const ImageSampleDataParameter& p = layer.image_sample_data_param();
  Require(p.batch_size() > 0, layer, "batch_size must be at least 1, got 0");
  Require(p.prefetch() > 0 && p.prefetch() <= kMaxPrefetch, layer, "prefetch must be from 1 to ",
          kMaxPrefetch, ", got ", p.prefetch());
  Require(p.mean_value_size() == 0 || p.mean_value_size() == 3, layer,
          "mean_value takes 0 or 3 values, got ", p.mean_value_size());
  Require(p.min_scale() > 0 && p.min_scale() <= p.max_scale(), layer,
          "needs 0 < min_scale <= max_scale, got ", p.min_scale(), " and ", p.max_scale());
  try {
    store_.emplace(p.source());
  } catch (const std::exception& error) {
    dcn::Fail(layer, "cannot open the LMDB '", p.source(), "': ", error.what());
  }

  with_masks_ = top.size() == 2;
  const bool training = this->phase_ == TRAIN;
  // Only the root solver tests, so it must see every record.
  if (training) rank_ = Caffe::solver_rank(), ranks_ = Caffe::solver_count();
  schedule_.emplace(store_->size(), training && p.shuffle(), p.seed());
  Prefetch();
  const Batch& first = pending_.front().get();
  for (size_t i = 0; i < top.size(); ++i) top[i]->Reshape(first[i].shape);
}

template <typename Dtype>
void ImageSampleDataLayer<Dtype>::Seek(uint64_t batches) {
  if (batches == next_batch_) return;
  pending_.clear();
  next_batch_ = batches;
  Prefetch();
}

template <typename Dtype>
void ImageSampleDataLayer<Dtype>::Forward_cpu(const Blobs& /*bottom*/, const Blobs& top) {
  const std::shared_future<Batch> loading = std::move(pending_.front());
  pending_.pop_front();
  ++next_batch_;
  Prefetch();
  const Batch& batch = loading.get();
  for (size_t i = 0; i < top.size(); ++i) {
    top[i]->Reshape(batch[i].shape);
    std::copy(batch[i].values.begin(), batch[i].values.end(), top[i]->mutable_cpu_data());
  }
}

template <typename Dtype>
void ImageSampleDataLayer<Dtype>::Prefetch() {
  const ImageSampleDataParameter& p = this->layer_param_.image_sample_data_param();
  while (pending_.size() < p.prefetch()) {
    const uint64_t batch_of_all_ranks = (next_batch_ + pending_.size()) * ranks_ + rank_;
    vector<dcn::SampleSchedule::Draw> draws;
    for (uint32_t i = 0; i < p.batch_size(); ++i) {
      draws.push_back(schedule_->At(batch_of_all_ranks * p.batch_size() + i));
    }
    pending_.push_back(
        std::async(std::launch::async, &ImageSampleDataLayer::Load, this, std::move(draws)));
  }
}

template <typename Dtype>
auto ImageSampleDataLayer<Dtype>::Load(vector<dcn::SampleSchedule::Draw> draws) const -> Batch {
  const LayerParameter& layer = this->layer_param_;
  const ImageSampleDataParameter& p = layer.image_sample_data_param();
  vector<Example> examples;
  int height = 0, width = 0;
  for (auto& [record, random] : draws) {
    try {
      examples.push_back(Augment(layer, store_->Read(record), with_masks_, random));
    } catch (const std::exception& error) {
      dcn::Fail(layer, "in '", p.source(), "', ", error.what());
    }
    height = std::max(height, examples.back().image.rows);
    width = std::max(width, examples.back().image.cols);
  }

  // Smaller images are padded with the mean colour, and their masks with the ignored label.
  const int count = examples.size();
  const size_t plane = size_t(height) * width;
  Batch batch;
  batch.push_back({{count, 3, height, width}, vector<Dtype>(3 * plane * count)});
  if (with_masks_)
    batch.push_back({{count, 1, height, width}, vector<Dtype>(plane * count, kIgnoreLabel)});
  for (int n = 0; n < count; ++n) {
    for (int c = 0; c < 3; ++c) {
      const Dtype mean = p.mean_value_size() ? p.mean_value(c) : 0;
      CopyChannel(examples[n].image, c, mean, &batch[0].values[(n * 3 + c) * plane], width);
    }
    if (with_masks_) CopyChannel(examples[n].mask, 0, Dtype(0), &batch[1].values[n * plane], width);
  }
  return batch;
}

INSTANTIATE_CLASS(ImageSampleDataLayer);
REGISTER_LAYER_CLASS(ImageSampleData);

}  // namespace caffe
