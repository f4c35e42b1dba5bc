// Where points lie in the permutohedral lattice (Adams, Baek and Davis, 2010).
#if defined(CAFFE_KERNELS_SIMPLEX_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_SIMPLEX_INL_HPP_
#undef CAFFE_KERNELS_SIMPLEX_INL_HPP_
#else
#define CAFFE_KERNELS_SIMPLEX_INL_HPP_
#endif

#include <array>
#include <cmath>
#include <cstdint>
#include <stdexcept>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// A vertex has kD + 1 coordinates, each (kD + 1) * q + k with one remainder k for all. Its key
// packs k and all but the last q into one integer, so that a step in the lattice is an addition.
template <int kD>
class Simplices {
 public:
  static constexpr int kCorners = kD + 1, kBatch = 64;
  using PerFeature = std::array<float, kD>;

  // Features are divided by their widths; none is further than `largest` from zero.
  Simplices(const PerFeature& widths, const PerFeature& largest) {
    double reach[kD], keys = kRemainders;
    uint64_t stride = kRemainders;
    for (int i = 0; i < kD; ++i) {
      scale_[i] = kCorners * std::sqrt(2.0 / 3 / ((i + 1) * (i + 2))) / widths[i];
      reach[i] = double(scale_[i]) * largest[i];
    }
    for (int j = 0; j < kD; ++j) {
      double bound = j ? j * reach[j - 1] : 0;
      for (int i = j; i < kD; ++i) bound += reach[i];
      const double radix = std::ceil(2 * bound / kCorners) + 8;  // with room for neighbours
      keys *= radix;
      if (!(bound < 0x1p21 && keys < 0x1p63)) {
        throw std::invalid_argument("the CRF's kernels are too narrow for this image");
      }
      stride_[j] = stride;
      all_strides_ += stride;
      stride *= uint64_t(radix);
    }
  }

  // One step along an axis lowers every coordinate by 1, and raises that axis's by kD + 1.
  uint64_t Neighbour(uint64_t key, int axis) const {
    return key + stride_[axis] + (key % kRemainders ? -uint64_t{1} : kD - all_strides_);
  }

  struct Batch {
    float features[kD][kBatch];
    uint64_t keys[kCorners][kBatch];
    float weights[kCorners][kBatch];
  };

  // From the features to the rest. There are no branches, so the points go through as vectors.
  HWY_NOINLINE void Locate(Batch& __restrict batch) const {
    const Simplices self = *this;
    for (int point = 0; point < kBatch; ++point) self.LocateOne(batch, point);
  }

 private:
  static constexpr uint64_t kRemainders = 8;

  HWY_INLINE void LocateOne(Batch& batch, int point) const {
    float lifted[kCorners], sum = 0;
    DCN_UNROLL
    for (int j = kD; j > 0; --j) {
      const float c = batch.features[j - 1][point] * scale_[j - 1];
      lifted[j] = sum - j * c;
      sum += c;
    }
    lifted[0] = sum;

    // The nearest multiples of kD + 1, which may be off the lattice's plane by `excess`.
    int q[kCorners], rank[kCorners], excess = 0;
    float residual[kCorners];
    DCN_UNROLL
    for (int j = 0; j < kCorners; ++j) {
      q[j] = int(std::nearbyint(lifted[j] * (1.f / kCorners)));
      residual[j] = lifted[j] - float(q[j] * kCorners);
      excess += q[j];
    }
    DCN_UNROLL
    for (int j = 0; j < kCorners; ++j) {
      rank[j] = excess;
      DCN_UNROLL
      for (int i = 0; i < kCorners; ++i) {
        if (i != j) rank[j] += i < j ? residual[i] >= residual[j] : residual[i] > residual[j];
      }
    }

    uint64_t key = 0, step[kCorners] = {};
    float sorted[kCorners] = {};
    DCN_UNROLL
    for (int j = 0; j < kCorners; ++j) {
      const int wrap = (rank[j] < 0) - (rank[j] > kD), place = rank[j] + wrap * kCorners;
      key += uint64_t(int64_t{q[j] + wrap}) * stride_[j];
      const float share = (lifted[j] - float((q[j] + wrap) * kCorners)) * (1.f / kCorners);
      DCN_UNROLL
      for (int r = 0; r < kCorners; ++r) {
        sorted[r] += place == r ? share : 0;
        step[r] += stride_[j] & -uint64_t(place == r);
      }
    }
    DCN_UNROLL
    for (int k = 0; k < kCorners; ++k) {
      batch.keys[k][point] = key;
      batch.weights[k][point] = sorted[kD - k] - (k ? sorted[kCorners - k] : sorted[0] - 1);
      key += 1 - step[kD - k];
    }
  }

  float scale_[kD];
  uint64_t stride_[kCorners] = {}, all_strides_ = 0;
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
