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
#include "roi_bins.hpp"
#include "vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

template <typename T>
struct BinWeights {
  struct Term {
    int cell;
    T weight;
    T slope;  // of the weight, as the bin moves
  };

  Term* terms;  // a cell may have several
  int size;
  int count;  // what the sum is divided by

  static int Capacity(const RoiGeometry& g) { return std::max({2 * g.samples, g.height, g.width}); }

  HWY_INLINE void Locate(const RoiGeometry& g, RoiSpan<T> roi, T offset, int bin, int map_size) {
    Term* term = terms;
    if (g.kind == RoiPooling::kAverage) {
      const Range cells = AveragePoolingBin(roi, bin, g.pooled_width, map_size);
      for (int cell = cells.begin; cell < cells.end; ++cell) *term++ = {cell, T(1), T(0)};
      count = size = cells.size();
      return;
    }
    for (int i = 0, samples = g.samples; i < samples; ++i) {
      const T position = DeformableBinSample(roi, offset, bin, g.pooled_width, i, samples);
      const AxisSample<T> sample = SampleAxisForPooling(position, map_size);
      term[0] = {sample.low, T(1) - sample.fraction, -sample.slope};
      term[1] = {sample.low + (sample.fraction > 0), sample.fraction, sample.slope};
      term += 2 * sample.counts;
    }
    size = term - terms;
    count = size / 2;
  }

  // Samples come in order, so the first and last terms bound the rest.
  Range cells() const { return {terms[0].cell, terms[size - 1].cell + 1}; }

  // One field of the terms, summed into a lane for each cell from `first` on.
  template <class D>
  HWY_INLINE hn::Vec<D> Spread(D d, int first, T Term::* field) const {
    const hn::RebindToSigned<D> di;
    const auto lanes = hn::Add(hn::Iota(di, 0), hn::Set(di, first));
    auto sum = hn::Zero(d);
    for (const Term* term = terms; term < terms + size; ++term) {
      const auto here = hn::RebindMask(d, hn::Eq(lanes, hn::Set(di, term->cell)));
      sum = hn::Add(sum, hn::IfThenElseZero(here, hn::Set(d, term->*field)));
    }
    return sum;
  }

  // Rows of `pitch`, each times one field of its terms, summed.
  template <class D>
  HWY_INLINE hn::Vec<D> Combine(D d, const T* rows, ptrdiff_t pitch, T Term::* field) const {
    auto sum = hn::Zero(d);
    for (const Term* term = terms; term < terms + size; ++term) {
      sum = hn::MulAdd(hn::Set(d, term->*field), hn::LoadU(d, rows + term->cell * pitch), sum);
    }
    return sum;
  }
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
