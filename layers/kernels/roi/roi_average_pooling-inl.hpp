// Average and deformable RoI pooling. With an offset for each class, no two channels sample alike,
// so vectors run along the rows of a map instead. A thread owns a few maps at a time.
#if defined(CAFFE_KERNELS_ROI_AVERAGE_POOLING_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_ROI_AVERAGE_POOLING_INL_HPP_
#undef CAFFE_KERNELS_ROI_AVERAGE_POOLING_INL_HPP_
#else
#define CAFFE_KERNELS_ROI_AVERAGE_POOLING_INL_HPP_
#endif

#include <omp.h>

#include <algorithm>
#include <vector>

#include "common/prefetch.hpp"
#include "common/scratch.hpp"
#include "roi/bin_weights-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

template <typename T>
class AveragePooling {
 public:
  AveragePooling(const RoiGeometry& g, const RoiInputs<T>& in)
      : g_(g),
        in_(in),
        workers_(omp_get_max_threads()),
        class_outputs_(g.outputs / g.offset_classes),
        class_blocks_(DivideUp(class_outputs_, kBlockOutputs)),
        blocks_(class_blocks_ * g.offset_classes),
        map_size_(RoundUp(g.pixels(), kLanes<T>) + kLanes<T>) {
    for (const T* roi = in.rois; roi < in.rois + size_t{5} * g.rois; roi += 5) {
      regions_.push_back({int(roi[0]), SpanOnMap(g, Rows(roi)), SpanOnMap(g, Columns(roi))});
    }
    for (int bin = 0; bin < g.pooled_width; ++bin)
      parts_.push_back(PartOfBin(bin, g.pooled_width, g.part_size));
  }

  void Forward(T* top) {
    ClaimBuffers(false);
    ForEachJob([&](Worker& w, const Job& job) {
      CopyMaps(job, w.maps);
      ForEachBin(w, job, top, [&](const Bin& bin, const Window& window) {
        Pool(window, w.maps, job.outputs.size(), top + TopIndex(job, bin));
      });
    });
  }

  void Backward(const T* top_diff, T* data_diff, T* offset_diff) {
    ClaimBuffers(offset_diff != nullptr);
    ForEachJob([&](Worker& w, const Job& job) {
      const int outputs = job.outputs.size();
      if (offset_diff) CopyMaps(job, w.maps);
      if (data_diff) std::fill_n(w.maps_diff, outputs * map_size_, T(0));
      ForEachBin(w, job, top_diff, [&](const Bin& bin, const Window& window) {
        const T* gradient = top_diff + TopIndex(job, bin);
        if (data_diff) Scatter(window, w.maps_diff, outputs, gradient);
        if (offset_diff)
          BinSlope(job.block, bin) = Differentiate(window, w.maps, outputs, gradient);
      });
      for (int i = 0; data_diff && i < outputs; ++i) {
        std::copy_n(w.maps_diff + i * map_size_, g_.pixels(), data_diff + MapIndex(job, i));
      }
    });
    if (offset_diff) SumOffsetDiff(offset_diff);
  }

 private:
  using Term = BinTerms<T>;
  using D = hn::ScalableTag<T>;

  // Outputs that share their bins' weights: enough to repay those, few enough to stay in cache.
  static constexpr int kBlockOutputs = 16;

  struct Region {
    int image;
    RoiSpan<T> y, x;
  };
  // One position-sensitive map of each output in a block, on one image.
  struct Job {
    int image, block, group_y, group_x;
    Range outputs;
  };
  struct Bin {
    int roi, row, column;
  };
  struct Window {
    BinWeights<T> y, x;
  };
  struct Slope {
    T x, y;
  };
  struct alignas(kCacheLine) Worker {
    T *maps, *maps_diff;  // (outputs of a block, map_size_)
    BinTile<T> y, x;
  };

  void ClaimBuffers(bool slopes) {
    const size_t maps = std::min(class_outputs_, kBlockOutputs) * map_size_;
    Scratch::Provide([&](Scratch& scratch) {
      slopes_ = scratch.Take<Slope>(slopes ? size_t(blocks_) * g_.rois * g_.bins() : 0);
      for (Worker& w : workers_) {
        w.maps = scratch.Take<T>(maps);
        w.maps_diff = scratch.Take<T>(maps);
        w.y.UseMemory(scratch.Take<Term>(BinTile<T>::MaxTerms(g_)));
        w.x.UseMemory(scratch.Take<Term>(BinTile<T>::MaxTerms(g_)));
      }
    });
  }

  size_t MapIndex(const Job& job, int output_in_block) const {
    const size_t output = size_t(job.image) * g_.outputs + job.outputs.begin + output_in_block;
    return ((output * g_.group_size + job.group_y) * g_.group_size + job.group_x) * g_.pixels();
  }
  size_t TopIndex(const Job& job, const Bin& bin) const {
    return (size_t(bin.roi) * g_.outputs + job.outputs.begin) * g_.bins() +
           bin.row * g_.pooled_width + bin.column;
  }
  size_t OffsetIndex(int block, const Bin& bin) const {
    return dcn::OffsetIndex(g_, bin.roi, block / class_blocks_, parts_[bin.row],
                            parts_[bin.column]);
  }
  Slope& BinSlope(int block, const Bin& bin) const {
    return slopes_[(size_t(block) * g_.rois + bin.roi) * g_.bins() + bin.row * g_.pooled_width +
                   bin.column];
  }

  template <typename Visit>
  void ForEachJob(Visit visit) {
    const int side = g_.group_size;
#pragma omp parallel for schedule(guided) collapse(3)
    for (int image = 0; image < g_.batch; ++image) {
      for (int block = 0; block < blocks_; ++block) {
        for (int group = 0; group < side * side; ++group) {
          const int first = block / class_blocks_ * class_outputs_;
          const Range outputs =
              Range{first, first + class_outputs_}.Share(block % class_blocks_, class_blocks_);
          visit(workers_[omp_get_thread_num()],
                Job{image, block, group / side, group % side, outputs});
        }
      }
    }
  }

  // Visits the bins that read the job's maps, each with its weights. `top` is only prefetched.
  template <typename Visit>
  HWY_INLINE void ForEachBin(Worker& w, const Job& job, const T* top, Visit visit) const {
    const auto bins_of = [&](int group) {
      return Range{DivideUp(group * g_.pooled_width, g_.group_size),
                   DivideUp((group + 1) * g_.pooled_width, g_.group_size)};
    };
    const Range rows = bins_of(job.group_y), columns = bins_of(job.group_x);
    for (int next = 0; next < g_.rois;) {
      int rois[kTileRegions], count = 0;
      for (; next < g_.rois && count < kTileRegions; ++next) {
        if (regions_[next].image == job.image) rois[count++] = next;
      }
      for (int row = rows.begin; row < rows.end; ++row) {
        for (int column = columns.begin; column < columns.end; ++column) {
          for (int i = 0; i < count; ++i) {
            const Bin bin{rois[i], row, column};
            Prefetch(top + TopIndex(job, bin));
            w.y.Set(i, regions_[bin.roi].y, Offset(job, bin, g_.part_size * g_.part_size));
            w.x.Set(i, regions_[bin.roi].x, Offset(job, bin, 0));
          }
          w.y.Locate(g_, count, row, g_.height);
          w.x.Locate(g_, count, column, g_.width);
          for (int i = 0; i < count; ++i) visit(Bin{rois[i], row, column}, Window{w.y[i], w.x[i]});
        }
      }
    }
  }

  T Offset(const Job& job, const Bin& bin, int plane) const {
    return in_.offset ? g_.offset_scale * in_.offset[OffsetIndex(job.block, bin) + plane] : T(0);
  }

  // A vector may start at a map's last cell, so the copies have room behind them.
  void CopyMaps(const Job& job, T* maps) const {
    for (int i = 0; i < job.outputs.size(); ++i, maps += map_size_) {
      std::fill(std::copy_n(in_.data + MapIndex(job, i), g_.pixels(), maps), maps + map_size_,
                T(0));
    }
  }

  // Calls visit(first column, 1 / count) for each vector of the bin's columns.
  template <typename Visit>
  HWY_INLINE static void ForEachStrip(const Window& w, Visit visit) {
    if (w.y.count == 0 || w.x.count == 0) return;
    const auto share = hn::Set(D(), T(1) / (T(w.y.count) * T(w.x.count)));
    const Range columns = w.x.cells();
    for (int first = columns.begin; first < columns.end; first += kLanes<T>) visit(first, share);
  }

  // Lanes without weight count for nothing, even where the map is not finite.
  HWY_INLINE static T Dot(hn::Vec<D> weights, hn::Vec<D> values) {
    const auto terms = hn::IfThenZeroElse(hn::Eq(weights, hn::Zero(D())), hn::Mul(weights, values));
    return hn::GetLane(hn::SumOfLanes(D(), terms));
  }

  HWY_INLINE void Pool(const Window& w, const T* maps, int outputs, T* top) const {
    const D d;
    const size_t stride = g_.bins();
    for (int i = 0; i < outputs; ++i) top[i * stride] = 0;
    ForEachStrip(w, [&](int first, hn::Vec<D> share) HWY_ATTR {
      const auto weights = hn::Mul(share, w.x.Spread(d, first, &Term::weight));
      for (int i = 0; i < outputs; ++i) {
        top[i * stride] +=
            Dot(weights, w.y.Combine(d, maps + i * map_size_ + first, g_.width, &Term::weight));
      }
    });
  }

  HWY_INLINE void Scatter(const Window& w, T* maps_diff, int outputs, const T* top_diff) const {
    const D d;
    ForEachStrip(w, [&](int first, hn::Vec<D> share) HWY_ATTR {
      const auto weights = hn::Mul(share, w.x.Spread(d, first, &Term::weight));
      for (int i = 0; i < outputs; ++i) {
        const auto gradient = hn::Mul(weights, hn::Set(d, top_diff[size_t(i) * g_.bins()]));
        for (const Term* term = w.y.begin; term < w.y.end; ++term) {
          T* row = maps_diff + i * map_size_ + term->cell[w.y.region] * g_.width + first;
          hn::StoreU(hn::MulAdd(hn::Set(d, term->weight[w.y.region]), gradient, hn::LoadU(d, row)),
                     d, row);
        }
      }
    });
  }

  // The gradient of the bin's position on the map, summed over the block's outputs.
  HWY_INLINE Slope Differentiate(const Window& w, const T* maps, int outputs,
                                 const T* top_diff) const {
    const D d;
    Slope slope{0, 0};
    ForEachStrip(w, [&](int first, hn::Vec<D> share) HWY_ATTR {
      auto values = hn::Zero(d), steps = hn::Zero(d);
      for (int i = 0; i < outputs; ++i) {
        const auto gradient = hn::Mul(share, hn::Set(d, top_diff[size_t(i) * g_.bins()]));
        const T* map = maps + i * map_size_ + first;
        values = hn::MulAdd(gradient, w.y.Combine(d, map, g_.width, &Term::weight), values);
        steps = hn::MulAdd(gradient, w.y.Combine(d, map, g_.width, &Term::slope), steps);
      }
      slope.x += Dot(w.x.Spread(d, first, &Term::slope), values);
      slope.y += Dot(w.x.Spread(d, first, &Term::weight), steps);
    });
    return slope;
  }

  // Several bins and blocks may share an offset, so their parts are summed afterwards.
  void SumOffsetDiff(T* offset_diff) const {
    const size_t plane = size_t(g_.part_size) * g_.part_size,
                 per_roi = 2 * plane * g_.offset_classes;
#pragma omp parallel for schedule(static)
    for (int roi = 0; roi < g_.rois; ++roi) {
      std::fill_n(offset_diff + roi * per_roi, per_roi, T(0));
      const Region& region = regions_[roi];
      for (int block = 0; block < blocks_; ++block) {
        for (int row = 0; row < g_.pooled_height; ++row) {
          for (int column = 0; column < g_.pooled_width; ++column) {
            const Bin bin{roi, row, column};
            const Slope slope = BinSlope(block, bin);
            T* diff = offset_diff + OffsetIndex(block, bin);
            // A region of infinite length has no samples, and must not turn 0 into NaN.
            if (slope.x != 0) diff[0] += slope.x * g_.offset_scale * region.x.length;
            if (slope.y != 0) diff[plane] += slope.y * g_.offset_scale * region.y.length;
          }
        }
      }
    }
  }

  const RoiGeometry g_;
  const RoiInputs<T> in_;
  std::vector<Worker> workers_;
  std::vector<Region> regions_;
  std::vector<int> parts_;  // of each row or column of bins
  const int class_outputs_, class_blocks_, blocks_;
  const size_t map_size_;
  Slope* slopes_;  // (blocks, rois, bins)
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
