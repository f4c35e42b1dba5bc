#ifndef CAFFE_IMAGE_SAMPLE_DATA_LAYER_HPP_
#define CAFFE_IMAGE_SAMPLE_DATA_LAYER_HPP_

#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "caffe/blob.hpp"
#include "caffe/dcn/sample_schedule.hpp"
#include "caffe/dcn/sample_store.hpp"
#include "caffe/layer.hpp"

namespace caffe {

// Feeds augmented images and their annotations from an LMDB of ImageSample records. The first top
// is the data, (N, 3, H, W) in BGR and as large as the largest image. Then come either the masks,
// or for one image im_info, its objects and optionally its proposals.
template <typename Dtype>
class ImageSampleDataLayer : public Layer<Dtype> {
 public:
  using Blobs = vector<Blob<Dtype>*>;

  explicit ImageSampleDataLayer(const LayerParameter& param) : Layer<Dtype>(param) {}
  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& /*bottom*/, const Blobs& /*top*/) override {}
  const char* type() const override { return "ImageSampleData"; }

  // Goes on as if `batches` forward passes had been made.
  void Seek(uint64_t batches);

  // Called in each forward pass, with the batch's number among those of all ranks.
  std::function<void(uint64_t)> on_batch;

 protected:
  void CheckBlobCounts(const Blobs& bottom, const Blobs& top) override;
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;
  void Backward_cpu(const Blobs&, const vector<bool>&, const Blobs&) override {}

 private:
  // The shape and values of each top.
  struct Top {
    vector<int> shape;
    vector<Dtype> values;
  };
  using Batch = vector<Top>;

  uint64_t AmongAllRanks(uint64_t batch) const { return batch * ranks_ + rank_; }
  void Prefetch();
  Batch Load(vector<dcn::SampleSchedule::Draw> draws) const;

  size_t tops_ = 0;
  int rank_ = 0, ranks_ = 1;
  std::optional<dcn::SampleStore> store_;
  std::optional<dcn::SampleSchedule> schedule_;
  uint64_t next_batch_ = 0;
  // From next_batch_ on. Futures carry a loader's exception to the caller, and wait for their
  // thread when destroyed, so they come last.
  std::deque<std::shared_future<Batch>> pending_;
};

}  // namespace caffe

#endif  // CAFFE_IMAGE_SAMPLE_DATA_LAYER_HPP_
