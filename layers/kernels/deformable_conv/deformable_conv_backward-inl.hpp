// The backward pass. Workers form a grid: its rows are teams, which take one block of channels
// each, and its columns are bands of output pixels. A worker writes only to its own buffers, and
// these are summed in a fixed order, so there are no atomics and results repeat exactly.
#if defined(CAFFE_KERNELS_DEFORMABLE_CONV_BACKWARD_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_DEFORMABLE_CONV_BACKWARD_INL_HPP_
#undef CAFFE_KERNELS_DEFORMABLE_CONV_BACKWARD_INL_HPP_
#else
#define CAFFE_KERNELS_DEFORMABLE_CONV_BACKWARD_INL_HPP_
#endif

#include <omp.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "common/prefetch.hpp"
#include "common/scratch.hpp"
#include "deformable_conv/block_filters-inl.hpp"
#include "deformable_conv/sample_gradients-inl.hpp"
#include "matmul/tile_product-inl.hpp"
#include "simd/channel_sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

template <typename T, int kWidth>
class BackwardPass {
 public:
  BackwardPass(const ConvGeometry& g, const ConvOperands<const T>& in, const T* top_diff,
               const ConvOperands<T>& diff)
      : g_(g),
        in_(in),
        top_diff_(top_diff),
        diff_(diff),
        layout_{g.y.input, g.x.input},
        blocks_(g),
        workers_(omp_get_max_threads()),
        teams_(std::gcd(threads(), blocks_.count())),
        bands_(threads() / teams_),
        row_size_(Filters::RowSize(g)),
        field_stride_(RoundUp(DivideUp(g.output_pixels(), bands_), kLanes<T>)) {
    for (int block = 0; block < blocks_.count(); ++block) {
      max_outputs_ = std::max(max_outputs_, FiltersOf(block).outputs().size());
    }
    Scratch::Provide([&](Scratch& scratch) { ClaimBuffers(scratch); });
  }

  void Run() {
#pragma omp parallel num_threads(threads())
    {
      if (diff_.bias)
        AddChannelSums(g_.batch, g_.outputs, g_.output_pixels(), top_diff_, diff_.bias);
      if (diff_.weight || needs_sample_diff()) {
        ForEachWorker(0, &BackwardPass::Clear, 0);
        for (int first_block = 0; first_block < blocks_.count(); first_block += teams_) {
          for (int image = 0; image < g_.batch; ++image) {
            ForEachWorker(first_block, &BackwardPass::Pack, image);
            ForEachWorker(first_block, &BackwardPass::Propagate, image);
            ForEachWorker(first_block, &BackwardPass::Collect, image);
          }
        }
      }
    }
  }

 private:
  using Filters = BlockFilters<T, kWidth>;

  struct Worker {
    int team, band;
    // Shared by the team.
    T* map;      // (cells, kWidth)
    T* filters;  // (outputs, row_size_)
    // This worker's part of each gradient.
    T* map_diff;
    T* filters_diff;
    T* offset_diff;  // (taps, {dy, dx}, field_stride_)
    T* mask_diff;    // (taps, field_stride_)
    // For the tile in hand.
    TapSamples<T>* samples;
    TapSlopes<T>* slopes;
    T* top_diff;  // (outputs, kTilePixels)
    T* columns;   // (kTilePixels, row_size_): the samples, then their gradients
  };

  int threads() const { return workers_.size(); }
  bool needs_field_diff() const { return diff_.offset || diff_.mask; }
  bool needs_sample_diff() const { return diff_.data || needs_field_diff(); }
  size_t map_size() const { return layout_.cells() * kWidth; }
  size_t filters_size() const { return size_t(max_outputs_) * row_size_; }
  Filters FiltersOf(int block) const { return Filters(g_, blocks_.Channels(block)); }
  const Worker& At(int team, int band) const { return workers_[team * bands_ + band]; }
  Range Share(const Worker& worker, int count) const {
    return Range{0, count}.Share(worker.band, bands_);
  }

  template <typename Value>
  MapRows<Value> Rows(Value* map) const {
    return {map, map + size_t(layout_.pitch()) * kWidth};
  }

  size_t DataIndex(int image, int block) const {
    return (size_t(image) * g_.channels + blocks_.Channels(block).begin) * g_.input_pixels();
  }

  void ClaimBuffers(Scratch& scratch) {
    const size_t field_size = needs_field_diff() ? size_t(g_.taps()) * field_stride_ : 0;
    for (int i = 0; i < threads(); ++i) {
      Worker& w = workers_[i];
      w.team = i / bands_;
      w.band = i % bands_;
      w.map = w.band == 0 ? scratch.Take<T>(map_size()) : At(w.team, 0).map;
      w.filters = w.band == 0 ? scratch.Take<T>(filters_size()) : At(w.team, 0).filters;
      w.map_diff = scratch.Take<T>(map_size());
      w.filters_diff = scratch.Take<T>(filters_size());
      w.offset_diff = scratch.Take<T>(2 * field_size);
      w.mask_diff = diff_.mask ? scratch.Take<T>(field_size) : nullptr;
      w.samples = scratch.Take<TapSamples<T>>(g_.taps());
      w.slopes = scratch.Take<TapSlopes<T>>(g_.taps());
      w.top_diff = scratch.Take<T>(size_t(max_outputs_) * kTilePixels);
      w.columns = scratch.Take<T>(size_t(kTilePixels) * row_size_);
    }
  }

  // Runs one step on every worker, and waits for them all.
  void ForEachWorker(int first_block, void (BackwardPass::*step)(const Worker&, int, int),
                     int image) {
#pragma omp for schedule(static)
    for (int i = 0; i < threads(); ++i) {
      (this->*step)(workers_[i], first_block + workers_[i].team, image);
    }
  }

  // Needed once only: Collect leaves zeros behind.
  void Clear(const Worker& w, int /*block*/, int /*image*/) {
    std::fill_n(w.map_diff, map_size(), T(0));
    std::fill_n(w.filters_diff, filters_size(), T(0));
    std::fill_n(w.columns, size_t(kTilePixels) * row_size_, T(0));
    std::fill_n(w.slopes, g_.taps(), TapSlopes<T>{});
  }

  void Pack(const Worker& w, int block, int image) {
    PackRows<kWidth>(layout_, Share(w, layout_.height), in_.data + DataIndex(image, block),
                     blocks_.Channels(block).size(), w.map);
    if (image == 0 && needs_sample_diff()) {
      const Filters filters = FiltersOf(block);
      filters.Pack(Share(w, filters.outputs().size()), in_.weight, w.filters);
    }
  }

  void Propagate(const Worker& w, int block, int image) {
    const Range band = Share(w, g_.output_pixels()), outputs = FiltersOf(block).outputs();
    for (int first = band.begin; first < band.end; first += kTilePixels) {
      const Range pixels = Range{first, first + kTilePixels}.Within(band);
      TileLocator<T, kWidth>(g_, in_, image, pixels)
          .template Locate<true>(blocks_.DeformableGroup(block), w.samples, w.slopes);
      CopyTopDiff(w, image, outputs, pixels);
      if (diff_.weight) ToFilters(w, outputs.size(), pixels.size());
      if (needs_sample_diff()) ToInputs(w, outputs.size(), pixels.size(), first - band.begin);
    }
  }

  // Planes lie far apart, often by a power of two; a compact copy stays in cache.
  void CopyTopDiff(const Worker& w, int image, Range outputs, Range pixels) const {
    const size_t plane = g_.output_pixels();
    const T* from = top_diff_ + (size_t(image) * g_.outputs + outputs.begin) * plane + pixels.begin;
    T* to = w.top_diff;
    for (int row = 0; row < outputs.size(); ++row, from += plane, to += kTilePixels) {
      Prefetch(from + kTilePixels, kTilePixels);
#pragma omp simd
      for (int i = 0; i < pixels.size(); ++i) to[i] = from[i];
    }
  }

  HWY_NOINLINE void ToFilters(const Worker& w, int outputs, int pixels) const {
    const hn::CappedTag<T, kWidth> d;
    const size_t stride = row_size_;
    const MapRows<const T> map = Rows<const T>(w.map);
    for (int tap = 0; tap < g_.taps(); ++tap) {
      const SampleRun<T> samples = w.samples[tap].From(0);
      T* column = w.columns + tap * kWidth;
      for (int i = 0; i < pixels; ++i) {
        hn::Store(Interpolate(d, map, samples, i), d, column + i * stride);
      }
    }
    Multiply(TileProduct<T>{.rows = outputs,
                            .depth = pixels,
                            .vectors = row_size_ / kLanes<T>,
                            .a = w.top_diff,
                            .a_row_stride = kTilePixels,
                            .a_depth_stride = 1,
                            .b = w.columns,
                            .c = w.filters_diff,
                            .stride = row_size_,
                            .accumulate = true});
  }

  HWY_NOINLINE void ToInputs(const Worker& w, int outputs, int pixels, int first_in_band) const {
    Multiply(TileProduct<T>{.rows = pixels,
                            .depth = outputs,
                            .vectors = row_size_ / kLanes<T>,
                            .a = w.top_diff,
                            .a_row_stride = 1,
                            .a_depth_stride = kTilePixels,
                            .b = w.filters,
                            .c = w.columns,
                            .stride = row_size_,
                            .accumulate = false});
    for (int tap = 0; tap < g_.taps(); ++tap) {
      const SampleGradients<T, kWidth> gradients{w.samples[tap].From(0), pixels,
                                                 w.columns + tap * kWidth, size_t(row_size_)};
      if (diff_.data) gradients.Scatter(Rows(w.map_diff));
      if (needs_field_diff()) {
        T* dy_diff = w.offset_diff + 2 * tap * field_stride_ + first_in_band;
        T* mask_diff = w.mask_diff ? w.mask_diff + tap * field_stride_ + first_in_band : nullptr;
        gradients.Differentiate(Rows<const T>(w.map), w.slopes[tap], dy_diff,
                                dy_diff + field_stride_, mask_diff);
      }
    }
  }

  void Collect(const Worker& w, int block, int image) {
    if (diff_.data) {
      const Range rows = Share(w, layout_.height);
      const size_t pitch = size_t(layout_.pitch()) * kWidth;
      DrainTeam(w.team, &Worker::map_diff, (rows.begin + 1) * pitch, (rows.end + 1) * pitch,
                [&](const T* sum) {
                  UnpackRows<kWidth>(layout_, rows, sum, blocks_.Channels(block).size(),
                                     diff_.data + DataIndex(image, block));
                });
    }
    if (diff_.offset)
      CollectField(w, block, image, &Worker::offset_diff, 2 * g_.taps(), diff_.offset);
    if (diff_.mask) CollectField(w, block, image, &Worker::mask_diff, g_.taps(), diff_.mask);
    if (diff_.weight && image == g_.batch - 1) {
      const Filters filters = FiltersOf(block);
      const Range rows = Share(w, filters.outputs().size());
      DrainTeam(w.team, &Worker::filters_diff, size_t(rows.begin) * row_size_,
                size_t(rows.end) * row_size_,
                [&](const T* sum) { filters.AddTo(rows, sum, diff_.weight); });
    }
  }

  // Sums [begin, end) of one buffer over a team, hands the sum to `use`, and zeroes the parts.
  template <typename Use>
  void DrainTeam(int team, T* Worker::* buffer, size_t begin, size_t end, Use use) const {
    T* sum = At(team, 0).*buffer;
    for (int band = 1; band < bands_; ++band) {
      T* part = At(team, band).*buffer;
#pragma omp simd
      for (size_t i = begin; i < end; ++i) sum[i] += part[i], part[i] = T(0);
    }
    use(sum);
    std::fill(sum + begin, sum + end, T(0));
  }

  // Sums the offset or mask gradient over teams. Each team takes a share of the band's pixels.
  void CollectField(const Worker& w, int own_block, int image, T* Worker::* buffer, int planes,
                    T* diff) const {
    const size_t plane_size = g_.output_pixels();
    const Range band = Share(w, g_.output_pixels()), pixels = band.Share(w.team, teams_);
    for (int team = 0; team < teams_; ++team) {
      const int block = own_block - w.team + team;
      const size_t field = size_t(image) * g_.deformable_groups + blocks_.DeformableGroup(block);
      const T* part = At(team, w.band).*buffer + (pixels.begin - band.begin);
      T* sum = diff + field * planes * plane_size + pixels.begin;
      for (int plane = 0; plane < planes; ++plane, part += field_stride_, sum += plane_size) {
        if (blocks_.StartsGroup(block)) {
          std::copy_n(part, pixels.size(), sum);
        } else {
#pragma omp simd
          for (int i = 0; i < pixels.size(); ++i) sum[i] += part[i];
        }
      }
    }
  }

  const ConvGeometry g_;
  const ConvOperands<const T> in_;
  const T* const top_diff_;
  const ConvOperands<T> diff_;
  const MapLayout layout_;
  const ChannelBlocks<kWidth> blocks_;
  std::vector<Worker> workers_;
  const int teams_, bands_, row_size_;
  const size_t field_stride_;
  int max_outputs_ = 0;
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
