// What one bin of average or deformable pooling reads along one axis. Both are separable: a bin
// is the sum over rows r and columns c of weight(r) * weight(c) * X[r, c].
#if defined(CAFFE_KERNELS_BIN_WEIGHTS_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_BIN_WEIGHTS_INL_HPP_
#undef CAFFE_KERNELS_BIN_WEIGHTS_INL_HPP_
#else
#define CAFFE_KERNELS_BIN_WEIGHTS_INL_HPP_
#endif

#include <algorithm>

#include "caffe/kernels/roi_pooling.hpp"
#include "sampling/roi_bins.hpp"
#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

constexpr int kTileRegions = 32;

// One term of that sum, for the same bin of several regions. A cell may have several terms.
template <typename T>
struct BinTerms {
  using Field = T (BinTerms::*)[kTileRegions];

  int cell[kTileRegions];
  T weight[kTileRegions];
  T slope[kTileRegions];  // of the weight, as the bin moves
};

// The terms of one region's bin.
template <typename T>
struct BinWeights {
  using Field = typename BinTerms<T>::Field;

  const BinTerms<T>*begin, *end;
  int region;
  int count;  // what the sum is divided by; if 0, there is nothing to read

  // Samples come in order, so the first and last terms bound the rest.
  Range cells() const { return {begin->cell[region], end[-1].cell[region] + 1}; }

  // One field of the terms, summed into a lane for each cell from `first` on.
  template <class D>
  HWY_INLINE hn::Vec<D> Spread(D d, int first, Field field) const {
    const hn::RebindToSigned<D> di;
    const auto lanes = hn::Add(hn::Iota(di, 0), hn::Set(di, first));
    auto sum = hn::Zero(d);
    for (const BinTerms<T>* term = begin; term < end; ++term) {
      const auto here = hn::RebindMask(d, hn::Eq(lanes, hn::Set(di, term->cell[region])));
      sum = hn::Add(sum, hn::IfThenElseZero(here, hn::Set(d, (term->*field)[region])));
    }
    return sum;
  }

  // Rows of `pitch`, each times one field of its terms, summed.
  template <class D>
  HWY_INLINE hn::Vec<D> Combine(D d, const T* rows, ptrdiff_t pitch, Field field) const {
    auto sum = hn::Zero(d);
    for (const BinTerms<T>* term = begin; term < end; ++term) {
      sum = hn::MulAdd(hn::Set(d, (term->*field)[region]),
                       hn::LoadU(d, rows + term->cell[region] * pitch), sum);
    }
    return sum;
  }
};

// Locates the same bin of several regions at once, which vectorises where one at a time cannot.
template <typename T>
class BinTile {
 public:
  static int MaxTerms(const RoiGeometry& g) { return std::max({2 * g.samples, g.height, g.width}); }

  void UseMemory(BinTerms<T>* terms) { terms_ = terms; }

  void Set(int region, RoiSpan<T> span, T offset) {
    start_[region] = span.start;
    length_[region] = span.length;
    offset_[region] = offset;
  }

  void Locate(const RoiGeometry& g, int regions, int bin, int map_size) {
    if (g.kind == RoiPooling::kAverage) {
      LocateCells(regions, bin, g.pooled_width, map_size);
    } else {
      LocateSamples(regions, bin, g.pooled_width, g.samples, map_size);
    }
  }

  BinWeights<T> operator[](int region) const {
    return {terms_, terms_ + size_[region], region, count_[region]};
  }

 private:
  void LocateCells(int regions, int bin, int bins, int map_size) {
    for (int i = 0; i < regions; ++i) {
      const Range cells = AveragePoolingBin<T>({start_[i], length_[i]}, bin, bins, map_size);
      count_[i] = size_[i] = cells.size();
      for (int k = 0; k < cells.size(); ++k) {
        terms_[k].cell[i] = cells.begin + k;
        terms_[k].weight[i] = 1;
      }
    }
  }

  // A sample that does not count keeps its terms, with no weight: loops of one length run faster.
  void LocateSamples(int regions, int bin, int bins, int samples, int map_size) {
    std::fill_n(size_, regions, 2 * samples);
    std::fill_n(count_, regions, 0);
    for (int k = 0; k < samples; ++k) {
      BinTerms<T>&near = terms_[2 * k], &far = terms_[2 * k + 1];
#pragma GCC ivdep
      for (int i = 0; i < regions; ++i) {
        const T position =
            DeformableBinSample<T>({start_[i], length_[i]}, offset_[i], bin, bins, k, samples);
        const auto [counts, low, fraction, slope] = SampleAxisForPooling(position, map_size);
        const T kept = counts;
        count_[i] += counts;
        near.cell[i] = low;
        near.weight[i] = kept * (T(1) - fraction);
        near.slope[i] = kept * -slope;
        far.cell[i] = low + (fraction > 0);
        far.weight[i] = kept * fraction;
        far.slope[i] = kept * slope;
      }
    }
  }

  T start_[kTileRegions], length_[kTileRegions], offset_[kTileRegions];
  int size_[kTileRegions], count_[kTileRegions];
  BinTerms<T>* terms_;
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
