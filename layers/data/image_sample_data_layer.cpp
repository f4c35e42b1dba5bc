#include "caffe/layers/image_sample_data_layer.hpp"

#include <algorithm>
#include <opencv2/imgcodecs.hpp>
#include <string>
#include <utility>

#include "caffe/dcn/layer_checks.hpp"
#include "caffe/dcn/sample_view.hpp"
#include "caffe/kernels/box_sampling.hpp"
#include "caffe/kernels/image_scaling.hpp"

namespace caffe {
namespace {

using dcn::Require;

constexpr int kIgnoreLabel = 255;
constexpr uint32_t kMaxPrefetch = 64;
constexpr int kMaxAlign = 1024;
constexpr double kLeastSeen = 0.5;  // of a box, or the crop loses it

// What the number of tops asks for.
constexpr size_t kWithMasks = 2, kWithObjects = 3, kWithProposals = 4;

cv::Mat Decode(const string& file, int flags) {
  if (file.empty()) return {};
  return cv::imdecode({reinterpret_cast<const uchar*>(file.data()), int(file.size())}, flags);
}

struct Example {
  cv::Mat image, mask;
  double scale;
  vector<double> objects, proposals;  // five values each, as in the tops
};

void AddBoxes(const ImageSample& sample, const dcn::SampleView& view, Example& example) {
  for (const ImageSample::Object& o : sample.object()) {
    const bool ignored = o.difficult() || o.crowd();
    const auto box = view.OfBox({o.x1(), o.y1(), o.x2(), o.y2()}, ignored ? 0 : kLeastSeen);
    if (!box) continue;
    const int label = o.crowd() ? dcn::kCrowd : o.difficult() ? dcn::kDifficult : int(o.label());
    example.objects.insert(example.objects.end(),
                           {box->x1, box->y1, box->x2, box->y2, double(label)});
  }
  for (int i = 0; i + 4 <= sample.proposal_size(); i += 4) {
    const float* p = sample.proposal().data() + i;
    if (const auto box = view.OfBox({p[0], p[1], p[2], p[3]}, kLeastSeen)) {
      example.proposals.insert(example.proposals.end(), {0, box->x1, box->y1, box->x2, box->y2});
    }
  }
}

Example Augment(const LayerParameter& layer, const ImageSample& sample, size_t tops,
                std::mt19937& random) {
  const cv::Mat image = Decode(sample.image(), cv::IMREAD_COLOR | cv::IMREAD_IGNORE_ORIENTATION);
  if (image.empty()) throw std::runtime_error("cannot decode the image of " + sample.name());
  const auto view =
      dcn::SampleView::Choose(layer.image_sample_data_param(), layer.phase(), image.size(), random);
  Example example{view.OfImage(image), {}, double(view.scaled.height) / image.rows, {}, {}};
  if (tops == kWithMasks) {
    const cv::Mat mask = Decode(sample.mask(), cv::IMREAD_UNCHANGED);
    if (mask.type() != CV_8UC1 || mask.size() != image.size()) {
      throw std::runtime_error(sample.name() + " needs an 8-bit grey mask of its image's size");
    }
    example.mask = view.OfMask(mask);
  }
  if (tops >= kWithObjects) {
    if (sample.has_mask()) throw std::runtime_error(sample.name() + " has a mask, not boxes");
    if (tops == kWithProposals && sample.proposal().empty()) {
      throw std::runtime_error(sample.name() + " has no proposals");
    }
    AddBoxes(sample, view, example);
  }
  return example;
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
  dcn::RequireOwnSettings(this->layer_param_);
  Require(bottom.empty(), this->layer_param_, "takes no bottoms, got ", bottom.size());
  Require(!top.empty() && top.size() <= kWithProposals, this->layer_param_,
          "takes 1 to 4 tops (data, then label, or im_info, gt_boxes and optionally rois), got ",
          top.size());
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
  Require(p.scale_factors().empty() || (p.min_scale() == 1 && p.max_scale() == 1), layer,
          "give scale_factors, or min_scale and max_scale, not both");
  for (const float scale : p.scale_factors()) dcn::Positive(layer, "scale_factors", scale);
  dcn::InRange(layer, "align", p.align(), 1, kMaxAlign);
  Require(top.size() < kWithObjects || p.batch_size() == 1, layer,
          "boxes come one image at a time, so batch_size must be 1, got ", p.batch_size(),
          "; use the solver's iter_size");
  try {
    store_.emplace(p.source());
  } catch (const std::exception& error) {
    dcn::Fail(layer, "cannot open the LMDB '", p.source(), "': ", error.what());
  }

  tops_ = top.size();
  const bool training = this->phase_ == TRAIN;
  // Only the root solver tests, so it must see every record.
  if (training) rank_ = Caffe::solver_rank(), ranks_ = Caffe::solver_count();
  schedule_.emplace(store_->size(), training && p.shuffle(), p.seed());
  Prefetch();
  const Batch& first = pending_.front().get();
  for (size_t i = 0; i < top.size(); ++i) dcn::ReshapeTop(layer, top[i], first[i].shape);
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
  if (on_batch) on_batch(AmongAllRanks(next_batch_));
  const std::shared_future<Batch> loading = std::move(pending_.front());
  pending_.pop_front();
  ++next_batch_;
  Prefetch();
  const Batch& batch = loading.get();
  for (size_t i = 0; i < top.size(); ++i) {
    dcn::ReshapeTop(this->layer_param_, top[i], batch[i].shape);
    std::copy(batch[i].values.begin(), batch[i].values.end(), top[i]->mutable_cpu_data());
  }
}

template <typename Dtype>
void ImageSampleDataLayer<Dtype>::Prefetch() {
  const ImageSampleDataParameter& p = this->layer_param_.image_sample_data_param();
  while (pending_.size() < p.prefetch()) {
    const uint64_t batch_of_all_ranks = AmongAllRanks(next_batch_ + pending_.size());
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
      examples.push_back(Augment(layer, store_->Read(record), tops_, random));
    } catch (const std::exception& error) {
      dcn::Fail(layer, "in '", p.source(), "', ", error.what());
    }
    height = std::max(height, examples.back().image.rows);
    width = std::max(width, examples.back().image.cols);
  }

  for (int* side : {&height, &width}) *side = dcn::AlignedSide(*side, p.align());

  // Smaller images are padded with the mean colour, and their masks with the ignored label.
  const int count = examples.size();
  const size_t plane = size_t(height) * width;
  Batch batch;
  batch.push_back({{count, 3, height, width}, vector<Dtype>(3 * plane * count)});
  if (tops_ == kWithMasks)
    batch.push_back({{count, 1, height, width}, vector<Dtype>(plane * count, kIgnoreLabel)});
  for (int n = 0; n < count; ++n) {
    for (int c = 0; c < 3; ++c) {
      const Dtype mean = p.mean_value_size() ? p.mean_value(c) : 0;
      CopyChannel(examples[n].image, c, mean, &batch[0].values[(n * 3 + c) * plane], width);
    }
    if (tops_ == kWithMasks)
      CopyChannel(examples[n].mask, 0, Dtype(0), &batch[1].values[n * plane], width);
  }
  if (tops_ >= kWithObjects) {
    const Example& only = examples[0];
    batch.push_back({{1, 3}, {Dtype(only.image.rows), Dtype(only.image.cols), Dtype(only.scale)}});
    for (const vector<double>* rows : {&only.objects, &only.proposals}) {
      batch.push_back({{int(rows->size() / 5), 5}, {rows->begin(), rows->end()}});
    }
  }
  return batch;
}

INSTANTIATE_CLASS(ImageSampleDataLayer);
REGISTER_LAYER_CLASS(ImageSampleData);

}  // namespace caffe
