// Max RoI pooling. Every channel has the same bins, so vectors run along a block of channels.
// The backward pass finds each maximum again, which costs less than storing where it was.
#if defined(CAFFE_KERNELS_ROI_MAX_POOLING_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_ROI_MAX_POOLING_INL_HPP_
#undef CAFFE_KERNELS_ROI_MAX_POOLING_INL_HPP_
#else
#define CAFFE_KERNELS_ROI_MAX_POOLING_INL_HPP_
#endif

#include <omp.h>

#include <algorithm>
#include <vector>

#include "caffe/kernels/roi_pooling.hpp"
#include "common/scratch.hpp"
#include "sampling/blocked_map-inl.hpp"
#include "sampling/roi_bins.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

template <typename T>
class MaxPooling {
 public:
  MaxPooling(const RoiGeometry& g, const RoiInputs<T>& in)
      : g_(g), in_(in), layout_{g.height, g.width}, maps_(omp_get_max_threads()) {
    for (const T* roi = in.rois; roi < in.rois + size_t{5} * g.rois; roi += 5) {
      for (int i = 0; i < g.pooled_height; ++i) {
        rows_.push_back(MaxPoolingBin(Rows(roi), g.spatial_scale, i, g.pooled_height, g.height));
      }
      for (int j = 0; j < g.pooled_width; ++j) {
        columns_.push_back(
            MaxPoolingBin(Columns(roi), g.spatial_scale, j, g.pooled_width, g.width));
      }
    }
    Scratch::Provide([&](Scratch& scratch) {
      for (T*& map : maps_) map = scratch.Take<T>(layout_.cells() * kWidth);
    });
  }

  void Forward(T* top) const {
    const size_t stride = g_.bins();
    ForEachMaximum(
        [&](const Maxima& maxima, int channels, size_t top_index, size_t /*data_index*/) {
          for (int c = 0; c < channels; ++c) top[top_index + c * stride] = maxima.value[c];
        });
  }

  void Backward(const T* top_diff, T* data_diff) const {
    const size_t stride = g_.bins(), plane = g_.pixels();
    std::fill_n(data_diff, plane * g_.outputs * g_.batch, T(0));
    ForEachMaximum([&](const Maxima& maxima, int channels, size_t top_index, size_t data_index) {
      if (maxima.pixel[0] == kNoPixel) return;
      for (int c = 0; c < channels; ++c) {
        data_diff[data_index + c * plane + maxima.pixel[c]] += top_diff[top_index + c * stride];
      }
    });
  }

 private:
  static constexpr int kWidth = kLanes<T>;
  static constexpr int kNoPixel = -1;

  struct Maxima {
    HWY_ALIGN T value[kWidth];
    HWY_ALIGN hwy::MakeSigned<T> pixel[kWidth];
  };

  // Calls visit(maxima, channels, index in the top, index in the data) for each bin and block.
  template <typename Visit>
  void ForEachMaximum(Visit visit) const {
    const int blocks = DivideUp(g_.outputs, kWidth);
#pragma omp parallel for schedule(dynamic) collapse(2)
    for (int image = 0; image < g_.batch; ++image) {
      for (int block = 0; block < blocks; ++block) {
        const int first = block * kWidth, channels = std::min(kWidth, g_.outputs - first);
        const size_t data_index = (size_t(image) * g_.outputs + first) * g_.pixels();
        T* map = maps_[omp_get_thread_num()];
        PackRows<kWidth>(layout_, {0, g_.height}, in_.data + data_index, channels, map);
        for (size_t roi = 0; roi < size_t(g_.rois); ++roi) {
          if (int(in_.rois[5 * roi]) != image) continue;
          size_t top_index = (roi * g_.outputs + first) * g_.bins();
          for (int i = 0; i < g_.pooled_height; ++i) {
            for (int j = 0; j < g_.pooled_width; ++j) {
              const Maxima maxima = Search(map, rows_[roi * g_.pooled_height + i],
                                           columns_[roi * g_.pooled_width + j]);
              visit(maxima, channels, top_index++, data_index);
            }
          }
        }
      }
    }
  }

  // The first of equal values wins. An empty bin gives 0.
  HWY_INLINE Maxima Search(const T* map, Range rows, Range columns) const {
    const hn::ScalableTag<T> d;
    const hn::RebindToSigned<decltype(d)> di;
    auto best = hn::Zero(d);
    auto where = hn::Set(di, kNoPixel);
    if (rows.size() > 0 && columns.size() > 0) {
      best = hn::Load(d, map + size_t(layout_.Cell(rows.begin, columns.begin)) * kWidth);
      where = hn::Set(di, rows.begin * g_.width + columns.begin);
      for (int row = rows.begin; row < rows.end; ++row) {
        for (int column = columns.begin; column < columns.end; ++column) {
          const auto value = hn::Load(d, map + size_t(layout_.Cell(row, column)) * kWidth);
          const auto better = hn::Gt(value, best);
          best = hn::IfThenElse(better, value, best);
          where = hn::IfThenElse(hn::RebindMask(di, better), hn::Set(di, row * g_.width + column),
                                 where);
        }
      }
    }
    Maxima maxima;
    hn::Store(best, d, maxima.value);
    hn::Store(where, di, maxima.pixel);
    return maxima;
  }

  const RoiGeometry g_;
  const RoiInputs<T> in_;
  const MapLayout layout_;
  std::vector<T*> maps_;               // one for each thread
  std::vector<Range> rows_, columns_;  // of each region's bins
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
