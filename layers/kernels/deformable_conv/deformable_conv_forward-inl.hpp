// The forward pass. Threads share out tiles of output pixels. A tile is sampled a few channels at
// a time into columns that stay in cache, and those are multiplied by the weights at once.
#if defined(CAFFE_KERNELS_DEFORMABLE_CONV_FORWARD_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_DEFORMABLE_CONV_FORWARD_INL_HPP_
#undef CAFFE_KERNELS_DEFORMABLE_CONV_FORWARD_INL_HPP_
#else
#define CAFFE_KERNELS_DEFORMABLE_CONV_FORWARD_INL_HPP_
#endif

#include <omp.h>

#include <algorithm>
#include <vector>

#include "common/prefetch.hpp"
#include "common/scratch.hpp"
#include "deformable_conv/tile_samples-inl.hpp"
#include "matmul/tile_product-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

template <typename T, int kWidth>
class ForwardPass {
 public:
  ForwardPass(const ConvGeometry& g, const ConvOperands<const T>& in, T* top)
      : g_(g),
        in_(in),
        top_(top),
        layout_{g.y.input, g.x.input},
        blocks_(g),
        workers_(omp_get_max_threads()) {
    map_size_ = layout_.cells() * kWidth;
    const size_t image_bytes = map_size_ * blocks_.count() * sizeof(T);
    images_per_round_ = std::clamp<size_t>(kRoundBytes * threads() / image_bytes, 1, g.batch);
    blocks_per_chunk_ = std::clamp(kChunkDepth / kWidth / g.taps(), 1, blocks_.count());
    Scratch::Provide([&](Scratch& scratch) {
      maps_ = scratch.Take<T>(map_size_ * blocks_.count() * images_per_round_);
      for (Worker& worker : workers_) {
        worker.samples = scratch.Take<TapSamples<T>>(g.taps());
        worker.columns =
            scratch.Take<T>(size_t(blocks_per_chunk_) * kWidth * g.taps() * kTilePixels);
        worker.sums = scratch.Take<T>(size_t(g.outputs) * kTilePixels);
      }
    });
  }

  void Run() {
    const int rounds = DivideUp(g_.batch, images_per_round_);
#pragma omp parallel num_threads(threads())
    for (int round = 0; round < rounds; ++round) {
      const Range images = Range{0, g_.batch}.Share(round, rounds);
      PackImages(images);
      ConvolveImages(images);
    }
  }

 private:
  // Small images go through several at a time, as many as stay in a core's cache.
  static constexpr size_t kRoundBytes = 256 << 10;
  // Rows of columns per product: enough to repay loading the sums, few enough to stay in cache.
  static constexpr int kChunkDepth = 576;

  struct Worker {
    TapSamples<T>* samples;  // (taps)
    T* columns;              // (channels of a chunk, taps, kTilePixels)
    T* sums;                 // (outputs, kTilePixels)
  };

  int threads() const { return workers_.size(); }
  T* Map(int slot, int block) const {
    return maps_ + (size_t(slot) * blocks_.count() + block) * map_size_;
  }

  void PackImages(Range images) {
    // Each thread packs about the rows that it will sample.
    const int bands = EvenShares(threads(), images.size());
#pragma omp for schedule(static) collapse(2)
    for (int slot = 0; slot < images.size(); ++slot) {
      for (int band = 0; band < bands; ++band) {
        const Range rows = Range{0, layout_.height}.Share(band, bands);
        const T* image = in_.data + size_t(images.begin + slot) * g_.channels * g_.input_pixels();
        for (int block = 0; block < blocks_.count(); ++block) {
          const Range channels = blocks_.Channels(block);
          PackRows<kWidth>(layout_, rows, image + size_t(channels.begin) * g_.input_pixels(),
                           channels.size(), Map(slot, block));
        }
      }
    }
  }

  void ConvolveImages(Range images) {
    const Range all_pixels{0, g_.output_pixels()};
    const Range all_vectors{0, DivideUp(all_pixels.end, kLanes<T>)};
    const int tiles =
        RoundUp(DivideUp(all_pixels.end, kTilePixels), EvenShares(threads(), images.size()));
    // No value depends on who computes it, so a thread that runs ahead may take more.
#pragma omp for schedule(guided) collapse(2)
    for (int slot = 0; slot < images.size(); ++slot) {
      for (int tile = 0; tile < tiles; ++tile) {
        const Range vectors = all_vectors.Share(tile, tiles);
        const Range pixels{vectors.begin * kLanes<T>, vectors.end * kLanes<T>};
        if (pixels.size() == 0) continue;
        ConvolveTile(workers_[omp_get_thread_num()], slot, images.begin + slot,
                     pixels.Within(all_pixels));
      }
    }
  }

  void ConvolveTile(const Worker& worker, int slot, int image, Range pixels) {
    const TileLocator<T, kWidth> locator(g_, in_, image, pixels);
    const int vectors = DivideUp(pixels.size(), kLanes<T>);
    for (int first = 0; first < blocks_.count(); first += blocks_per_chunk_) {
      const int last = std::min(first + blocks_per_chunk_, blocks_.count()) - 1;
      const Range chunk{blocks_.Channels(first).begin, blocks_.Channels(last).end};
      for (int block = first; block <= last; ++block) {
        if (blocks_.StartsGroup(block)) {
          locator.template Locate<false>(blocks_.DeformableGroup(block), worker.samples, nullptr);
        }
        const Range channels = blocks_.Channels(block);
        SampleBlock(Map(slot, block), Map(slot, (block + 1) % blocks_.count()), worker.samples,
                    vectors * kLanes<T>, Columns(worker, channels.begin - chunk.begin));
      }
      if (chunk.end == g_.channels) PrefetchTop(image, pixels);
      MultiplyChunk(worker, chunk, vectors);
    }
    WriteTile(worker.sums, image, pixels);
  }

  T* Columns(const Worker& worker, int channel_in_chunk) const {
    return worker.columns + size_t(channel_in_chunk) * g_.taps() * kTilePixels;
  }

  void SampleBlock(const T* map, const T* next_map, const TapSamples<T>* samples, int pixels,
                   T* columns) const {
    const size_t below = size_t(layout_.pitch()) * kWidth;
    for (int pixel = 0; pixel < pixels; pixel += kWidth) {
      for (int tap = 0; tap < g_.taps(); ++tap) {
        SampleSquare({map, map + below}, {next_map, next_map + below}, samples[tap].From(pixel),
                     columns + tap * kTilePixels + pixel, size_t(g_.taps()) * kTilePixels);
      }
    }
  }

  // Samples come as a vector of channels per pixel; the product wants pixels per channel.
  // Always writes kWidth channels; the next block overwrites those that a short one lacks.
  // Not inlined, or the compiler spills an address register for each of the unrolled loads.
  HWY_NOINLINE static void SampleSquare(MapRows<const T> map, MapRows<const T> next_map,
                                        SampleRun<T> run, T* column, size_t channel_stride) {
    const hn::CappedTag<T, kWidth> d;
    hn::Vec<decltype(d)> square[kWidth];
    DCN_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      square[i] = Interpolate(d, map, run, i);
      PrefetchCorners<kWidth>(next_map, run.corner[i]);
    }
    Transpose(d, square);
    DCN_UNROLL
    for (int c = 0; c < kWidth; ++c, column += channel_stride) hn::Store(square[c], d, column);
  }

  // Adds the chunk's share to the outputs of each weight group that it overlaps.
  void MultiplyChunk(const Worker& worker, Range chunk, int vectors) const {
    const int per_group = g_.channels_per_group(), outputs = g_.outputs_per_group();
    const ptrdiff_t taps = g_.taps(), filter_size = per_group * taps;
    for (int group = chunk.begin / per_group; group * per_group < chunk.end; ++group) {
      const Range channels = Range{group * per_group, (group + 1) * per_group}.Within(chunk);
      const int done = channels.begin - group * per_group;
      const ptrdiff_t first_output = group * outputs;
      Multiply(TileProduct<T>{.rows = outputs,
                              .depth = channels.size() * g_.taps(),
                              .vectors = vectors,
                              .a = in_.weight + first_output * filter_size + done * taps,
                              .a_row_stride = filter_size,
                              .a_depth_stride = 1,
                              .b = Columns(worker, channels.begin - chunk.begin),
                              .c = worker.sums + first_output * kTilePixels,
                              .stride = kTilePixels,
                              .accumulate = done > 0});
    }
  }

  T* Top(int image, Range pixels) const {
    return top_ + size_t(image) * g_.outputs * g_.output_pixels() + pixels.begin;
  }

  HWY_INLINE void PrefetchTop(int image, Range pixels) const {
    const size_t plane = g_.output_pixels();
    const T* top = Top(image, pixels);
    for (int output = 0; output < g_.outputs; ++output)
      Prefetch(top + output * plane, pixels.size());
  }

  void WriteTile(const T* sums, int image, Range pixels) const {
    const size_t plane = g_.output_pixels();
    T* top = Top(image, pixels);
    for (int output = 0; output < g_.outputs; ++output, top += plane, sums += kTilePixels) {
      const T bias = in_.bias ? in_.bias[output] : T(0);
#pragma omp simd
      for (int i = 0; i < pixels.size(); ++i) top[i] = sums[i] + bias;
    }
  }

  const ConvGeometry g_;
  const ConvOperands<const T> in_;
  T* const top_;
  const MapLayout layout_;
  const ChannelBlocks<kWidth> blocks_;
  std::vector<Worker> workers_;
  size_t map_size_;
  int images_per_round_, blocks_per_chunk_;
  T* maps_;  // (images of a round, blocks, cells, kWidth)
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
