// 3x3 convolution by Winograd's method. A band of the input is transformed first. Each block of
// outputs then transforms its weights a chunk at a time as it multiplies, so that the fourfold
// weights never leave the cache and no copy of them can go stale.
#if defined(CAFFE_KERNELS_WINOGRAD_CONV_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_WINOGRAD_CONV_INL_HPP_
#undef CAFFE_KERNELS_WINOGRAD_CONV_INL_HPP_
#else
#define CAFFE_KERNELS_WINOGRAD_CONV_INL_HPP_
#endif

#include <omp.h>

#include <algorithm>
#include <vector>

#include "caffe/kernels/conv_geometry.hpp"
#include "common/prefetch.hpp"
#include "common/scratch.hpp"
#include "conv/winograd_transforms-inl.hpp"
#include "matmul/tile_product-inl.hpp"
#include "simd/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

namespace winograd {

// The first output of each tile along an axis. With dilation, tiles interleave.
inline std::vector<int> Origins(const ConvAxis& axis) {
  std::vector<int> origins;
  for (int i = 0; i < axis.output(); ++i) {
    if (i / axis.dilation % kTile == 0) origins.push_back(i);
  }
  return origins;
}

// Whether the method applies, and saves enough products to pay for its transforms.
inline bool Suits(const ConvGeometry& g) {
  for (const ConvAxis& a : {g.y, g.x}) {
    if (a.kernel != 3 || a.stride != 1 || a.pad > 2 * a.dilation || a.output() < 1) return false;
  }
  if (g.groups != 1 || std::min(g.channels, g.outputs) < 16) return false;
  const double tiles = double(g.batch) * Origins(g.y).size() * Origins(g.x).size();
  constexpr int kWeightsCostInTiles = 12;
  return kProducts * (tiles + kWeightsCostInTiles) < 0.7 * g.taps() * g.batch * g.output_pixels();
}

// A strip is one row of tiles of one image, and a band a run of strips.
class Convolution {
 public:
  enum Pass { kForward, kWeightGradient };

  Convolution(const ConvGeometry& g, const float* data, Pass pass)
      : g_(g),
        data_(data),
        rows_(Origins(g.y)),
        columns_(Origins(g.x)),
        pitch_(RoundUp(g.x.output(), kTile * g.x.dilation) + 2 * g.x.dilation),
        blocks_(DivideUp(g.outputs, kBlock)),
        chunks_(DivideUp(g.channels, kChunk)),
        workers_(omp_get_max_threads()),
        solo_(pass == kForward && int64_t{strips()} * across() >= kSoloTiles * threads() &&
              strips() >= 4 * threads()),
        shares_(solo_ ? 1 : EvenShares(threads(), blocks_)) {
    const int per_band = std::max(1, kBandTiles / across()) * shares_;
    bands_ = DivideUp(strips(), per_band);
    if (solo_) bands_ = std::min(RoundUp(bands_, threads()), strips());
    const size_t tiles = size_t(DivideUp(strips(), bands_)) * across();
    // The extra vectors keep the 36 arrays on different cache sets.
    windows_stride_ = tiles * kChunk + kFloats;
    sums_stride_ = tiles * kBlock + kFloats;
    Scratch::Provide([&](Scratch& scratch) {
      for (Worker& w : workers_) {
        w.windows = solo_ || &w == &workers_[0]
                        ? scratch.Take<float>(windows_stride_ * kProducts * chunks_)
                        : workers_[0].windows;
        w.strip = scratch.Take<float>(size_t(kWindow) * pitch_ * kFloats);
        w.lines = scratch.Take<float>(std::max(RoundUp(pitch_, kFloats) * kFloats, kTaps));
        w.taps = scratch.Take<float>(kTaps);
        w.filters = scratch.Take<float>(kFiltersStride * kProducts);
        w.sums = scratch.Take<float>(sums_stride_ * kProducts);
      }
    });
  }

  // If `reversed`, the weights are those of the convolution whose data gradient this is.
  void Forward(const float* weight, bool reversed, const Epilogue& epilogue, float* top) const {
    ForEachShare([&](const Worker& w, Range band, Range outputs, int share) {
      const Range own = band.Share(share, shares_);
      if (own.size() == 0) return;
      for (int chunk = 0; chunk < chunks_; ++chunk) {
        TransformFilters(w, weight, reversed, outputs, Channels(chunk));
        for (int i = 0; i < kProducts; ++i) {
          Multiply(TileProduct<float>{.rows = own.size() * across(),
                                      .depth = Channels(chunk).size(),
                                      .vectors = DivideUp(outputs.size(), kFloats),
                                      .a = Windows(w, chunk, own.begin - band.begin, i),
                                      .a_row_stride = kChunk,
                                      .a_depth_stride = 1,
                                      .b = w.filters + i * kFiltersStride,
                                      .c = w.sums + i * sums_stride_,
                                      .stride = kBlock,
                                      .accumulate = chunk > 0});
        }
      }
      ForEachVector(w, own, outputs, [&](int strip, Range lanes, float* sums) {
        WriteStrip(w, strip, lanes, sums, epilogue, top);
      });
    });
  }

  void AddWeightGradient(const float* top_diff, float* weight_diff) const {
    ForEachShare([&](const Worker& w, Range band, Range outputs, int share) {
      const Range own = Range{0, chunks_}.Share(share, shares_);
      if (own.size() == 0) return;
      ForEachVector(w, band, outputs, [&](int strip, Range lanes, float* sums) {
        LoadStrip(w, {top_diff, g_.outputs, g_.y.output(), g_.x.output(), 0, 0}, strip, lanes,
                  kTile);
        for (int x = 0; x < across(); ++x) {
          TransformTileGradient(Cells<const float>(w, x), Spread(sums + x * kBlock, sums_stride_));
        }
      });
      for (int chunk = own.begin; chunk < own.end; ++chunk) {
        for (int i = 0; i < kProducts; ++i) {
          Multiply(TileProduct<float>{.rows = Channels(chunk).size(),
                                      .depth = band.size() * across(),
                                      .vectors = DivideUp(outputs.size(), kFloats),
                                      .a = Windows(w, chunk, 0, i),
                                      .a_row_stride = 1,
                                      .a_depth_stride = kChunk,
                                      .b = w.sums + i * sums_stride_,
                                      .c = w.filters + i * kFiltersStride,
                                      .stride = kBlock,
                                      .accumulate = false});
        }
        AddFilters(w, outputs, Channels(chunk), weight_diff);
      }
    });
  }

 private:
  // Outputs of a block, channels of a chunk and tiles of a band: sized for the second-level cache.
  static constexpr int kBlock = 32, kChunk = 64, kBandTiles = 160;
  // With this many tiles for each thread, transforming the weights again costs less than passing
  // the windows from one core's cache to another's.
  static constexpr int kSoloTiles = 72;
  static constexpr int kTaps = kChunk * 9 * kBlock, kFiltersStride = kChunk * kBlock + kFloats;

  struct Worker {
    float* windows;  // (chunks, kProducts, tiles, kChunk): shared, unless solo_
    float* strip;    // (kWindow, pitch_, kFloats): one vector of channels for each pixel
    float* lines;    // results turned back to the caller's layout
    float* taps;     // (kChunk, 9, kBlock)
    float* filters;  // (kProducts, kChunk, kBlock)
    float* sums;     // (kProducts, tiles, kBlock)
  };

  struct Maps {
    const float* values;
    int channels, height, width, pad_y, pad_x;
  };

  int threads() const { return workers_.size(); }
  int across() const { return columns_.size(); }
  int strips() const { return g_.batch * rows_.size(); }
  Range Band(int band) const { return Range{0, strips()}.Share(band, bands_); }
  Range Outputs(int block) const { return Range{block, block + 1}.Times(kBlock, g_.outputs); }
  Range Channels(int chunk) const { return Range{chunk, chunk + 1}.Times(kChunk, g_.channels); }
  float* Windows(const Worker& w, int chunk, int strip_in_band, int product) const {
    return w.windows + (chunk * kProducts + product) * windows_stride_ +
           size_t(strip_in_band) * across() * kChunk;
  }
  template <typename Value>
  Grid<Value> Cells(const Worker& w, int tile) const {
    return {w.strip + columns_[tile] * kFloats, pitch_ * kFloats, g_.x.dilation * kFloats};
  }

  template <typename Work>
  void ForEachShare(Work work) const {
#pragma omp parallel num_threads(threads())
    {
      const Worker& w = workers_[omp_get_thread_num()];
      if (solo_) {
#pragma omp for schedule(dynamic)
        for (int b = 0; b < bands_; ++b) {
          const Range band = Band(b);
          for (int chunk = 0; chunk < chunks_; ++chunk) {
            for (int i = 0; i < band.size(); ++i) TransformStrip(w, band, i, chunk);
          }
          for (int block = 0; block < blocks_; ++block) work(w, band, Outputs(block), 0);
        }
      }
      for (int b = 0; b < bands_ && !solo_; ++b) {
        const Range band = Band(b);
#pragma omp for schedule(static) collapse(2)
        for (int chunk = 0; chunk < chunks_; ++chunk) {
          for (int i = 0; i < band.size(); ++i) TransformStrip(w, band, i, chunk);
        }
#pragma omp for schedule(dynamic) collapse(2)
        for (int block = 0; block < blocks_; ++block) {
          for (int share = 0; share < shares_; ++share) work(w, band, Outputs(block), share);
        }
      }
    }
  }

  // Calls visit(strip, one vector's outputs, their place in w.sums).
  template <typename Visit>
  void ForEachVector(const Worker& w, Range strips, Range outputs, Visit visit) const {
    for (int first = outputs.begin; first < outputs.end; first += kFloats) {
      for (int strip = strips.begin; strip < strips.end; ++strip) {
        visit(strip, Range{first, first + kFloats}.Within(outputs),
              w.sums + size_t(strip - strips.begin) * across() * kBlock + (first - outputs.begin));
      }
    }
  }

  // Fills `count` rows of w.strip, with zeros around the map.
  void LoadStrip(const Worker& w, const Maps& maps, int strip, Range lanes, int count) const {
    const ptrdiff_t plane = ptrdiff_t(maps.height) * maps.width;
    const float* planes =
        maps.values + (strip / rows_.size() * maps.channels + lanes.begin) * plane;
    for (int i = 0; i < count; ++i) {
      const int y = rows_[strip % rows_.size()] - maps.pad_y + i * g_.y.dilation;
      float* cells = w.strip + i * pitch_ * kFloats;
      int filled = 0;
      if (y >= 0 && y < maps.height) {
        ClearRun(maps.pad_x * kFloats, cells);
        TransposeBlock({planes + y * maps.width, plane}, lanes.size(), maps.width,
                       {cells + maps.pad_x * kFloats, kFloats});
        filled = maps.pad_x + maps.width;
      }
      ClearRun((pitch_ - filled) * kFloats, cells + filled * kFloats);
    }
  }

  void TransformStrip(const Worker& w, Range band, int strip_in_band, int chunk) const {
    const int strip = band.begin + strip_in_band;
    const Range channels = Channels(chunk);
    float* windows = Windows(w, chunk, strip_in_band, 0);
    const Maps input{data_, g_.channels, g_.y.input, g_.x.input, g_.y.pad, g_.x.pad};
    for (int first = channels.begin; first < channels.end; first += kFloats, windows += kFloats) {
      LoadStrip(w, input, strip, Range{first, first + kFloats}.Within(channels), kWindow);
      for (int x = 0; x < across(); ++x) {
        TransformWindow(Cells<const float>(w, x), Spread(windows + x * kChunk, windows_stride_));
      }
    }
  }

  void TransformFilters(const Worker& w, const float* weight, bool reversed, Range outputs,
                        Range channels) const {
    const Strided<const float> rows{weight, 9 * ptrdiff_t(reversed ? g_.outputs : g_.channels)};
    if (!reversed) {
      TransposeBlock({rows[outputs.begin] + channels.begin * 9, rows.stride}, outputs.size(),
                     channels.size() * 9, {w.taps, kBlock});
    }
    for (int c = 0; c < channels.size(); ++c) {
      float* taps = w.taps + c * 9 * kBlock;
      if (reversed) {
        Prefetch(rows[channels.begin + c + 2] + outputs.begin * 9, outputs.size() * 9);
        TransposeBlock({rows[channels.begin + c] + outputs.begin * 9, 9}, outputs.size(), 9,
                       {taps + 8 * kBlock, -kBlock});
      }
      for (int o = 0; o < outputs.size(); o += kFloats) {
        TransformFilter({taps + o, 3 * kBlock, kBlock},
                        Spread(w.filters + c * kBlock + o, kFiltersStride));
      }
    }
  }

  void AddFilters(const Worker& w, Range outputs, Range channels, float* weight_diff) const {
    for (int c = 0; c < channels.size(); ++c) {
      for (int o = 0; o < outputs.size(); o += kFloats) {
        RecoverFilterGradient(Spread<const float>(w.filters + c * kBlock + o, kFiltersStride),
                              {w.taps + c * 9 * kBlock + o, 3 * kBlock, kBlock});
      }
    }
    const Strided<float> lines{w.lines, kChunk * 9};
    TransposeBlock({w.taps, kBlock}, channels.size() * 9, outputs.size(), lines);
    for (int o = 0; o < outputs.size(); ++o) {
      AddRun(lines[o], channels.size() * 9,
             weight_diff + (size_t(outputs.begin + o) * g_.channels + channels.begin) * 9);
    }
  }

  void WriteStrip(const Worker& w, int strip, Range lanes, const float* sums,
                  const Epilogue& epilogue, float* top) const {
    for (int x = 0; x < across(); ++x) {
      RecoverTile(Spread(sums + x * kBlock, sums_stride_), Cells<float>(w, x));
    }
    const int height = g_.y.output(), width = g_.x.output();
    const size_t first_plane = strip / rows_.size() * g_.outputs;
    const Strided<float> lines{w.lines, RoundUp(width, kFloats)};
    for (int i = 0, y = rows_[strip % rows_.size()]; i < kTile && y < height;
         ++i, y += g_.y.dilation) {
      TransposeBlock({w.strip + i * pitch_ * kFloats, kFloats}, width, lanes.size(), lines);
      for (int o = lanes.begin; o < lanes.end; ++o) {
        FinishRun(epilogue, o, lines[o - lanes.begin], width, top,
                  ((first_plane + o) * height + y) * width);
      }
    }
  }

  const ConvGeometry g_;
  const float* const data_;
  const std::vector<int> rows_, columns_;
  const int pitch_, blocks_, chunks_;
  std::vector<Worker> workers_;
  const bool solo_;   // each thread takes whole bands
  const int shares_;  // of each block, so that all threads have work
  int bands_;
  size_t windows_stride_, sums_stride_;
};

}  // namespace winograd

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
