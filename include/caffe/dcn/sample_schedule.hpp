#ifndef CAFFE_DCN_SAMPLE_SCHEDULE_HPP_
#define CAFFE_DCN_SAMPLE_SCHEDULE_HPP_

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

namespace caffe::dcn {

// Says which record comes at each position of training, and with which random numbers. Both
// depend on the position alone, so ranks agree without talking and a run resumes anywhere.
class SampleSchedule {
 public:
  struct Draw {
    size_t record;
    std::mt19937 random;
  };

  SampleSchedule(size_t records, bool shuffle, uint32_t seed)
      : order_(records), shuffle_(shuffle), seed_(seed) {}

  Draw At(uint64_t position) {
    const uint64_t epoch = position / order_.size();
    if (epoch != epoch_) {
      std::iota(order_.begin(), order_.end(), 0);
      if (shuffle_) std::shuffle(order_.begin(), order_.end(), Generator(kOrder, epoch));
      epoch_ = epoch;
    }
    return {order_[position % order_.size()], Generator(kAugmentation, position)};
  }

 private:
  enum Stream : uint32_t { kOrder, kAugmentation };

  std::mt19937 Generator(Stream stream, uint64_t index) const {
    std::seed_seq seeds{seed_, uint32_t(stream), uint32_t(index), uint32_t(index >> 32)};
    return std::mt19937(seeds);
  }

  std::vector<size_t> order_;  // of epoch_
  uint64_t epoch_ = UINT64_MAX;
  bool shuffle_;
  uint32_t seed_;
};

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_SAMPLE_SCHEDULE_HPP_
