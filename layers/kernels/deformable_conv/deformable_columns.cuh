// The columns of deformable convolution: for each output pixel, a row of (groups, taps, channels
// of a group) sampled from channels-last data. A block takes one offset field over a tile of
// pixels. It locates each sample once, in shared memory; then a few lanes walk each sample's
// channels, so that loads, stores and atomics all fall side by side.
#ifndef CAFFE_KERNELS_DEFORMABLE_COLUMNS_CUH_
#define CAFFE_KERNELS_DEFORMABLE_COLUMNS_CUH_

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "cuda/launch.cuh"
#include "sampling/sampling.hpp"

namespace caffe::dcn::gpu {

// Adjacent channels, which move in one instruction.
template <typename T, int kWidth>
struct alignas(kWidth * sizeof(T)) Pack {
  T value[kWidth];

  static __device__ Pack Load(const T* from) { return *reinterpret_cast<const Pack*>(from); }
  __device__ void Store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }

  __device__ void AtomicAdd(T factor, T* to) const {
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
    if constexpr (std::is_same_v<T, float> && kWidth == 4) {
      atomicAdd(reinterpret_cast<float4*>(to),
                float4{factor * value[0], factor * value[1], factor * value[2], factor * value[3]});
    } else
#endif
    {
      for (int i = 0; i < kWidth; ++i) atomicAdd(to + i, factor * value[i]);
    }
  }
};

template <typename T>
struct alignas(16) Sample {
  int64_t corner;   // the index of the top left one's first channel, be it on the map or not
  unsigned on_map;  // a bit for each corner, in row order
  T down, right, mask, slope_y, slope_x;

  __device__ T Weight(int k) const {
    return mask * (k < 2 ? 1 - down : down) * (k % 2 ? right : 1 - right);
  }
};

// How the blocks and threads of a launch divide some rows of the columns.
struct ColumnGrid {
  ConvGeometry g;
  Range rows;
  // Worked out on the host, to spare each thread the divisions.
  int output_width, output_pixels, fields, group_channels, field_channels;
  int lanes = 1;  // threads to a sample
  int tile_rows;

  ColumnGrid(const ConvGeometry& geometry, Range wanted, int pack_width)
      : g(geometry),
        rows(wanted),
        output_width(g.x.output()),
        output_pixels(g.output_pixels()),
        fields(g.deformable_groups * g.taps()),
        group_channels(g.channels_per_group()),
        field_channels(g.channels_per_deformable_group()) {
    const int packs = field_channels / pack_width;
    while (lanes < std::min(packs, kWarp)) lanes *= 2;
    // Some four packs to a thread repay the locating, and still leave small maps many blocks.
    const int passes = std::clamp(4 / DivideUp(packs, lanes), 1, lanes);
    tile_rows = kBlockThreads / lanes * passes;
  }

  int64_t blocks() const { return int64_t{DivideUp(rows.size(), tile_rows)} * fields; }
};

// One block's part of a ColumnGrid. Its rows count from 0.
template <typename T, int kWidth>
class ColumnTile {
 public:
  using Channels = Pack<T, kWidth>;

  // All threads of the block must make it.
  __device__ ColumnTile(const ColumnGrid& grid, const T* offset, const T* mask, Sample<T>* samples)
      : grid_(grid),
        field_(blockIdx.x % grid.fields),
        tap_(field_ % grid.g.taps()),
        first_channel_(field_ / grid.g.taps() * grid.field_channels),
        first_row_(blockIdx.x / grid.fields * grid.tile_rows),
        size_(std::min(grid.tile_rows, grid.rows.size() - first_row_)) {
    if (int(threadIdx.x) < size_) samples[threadIdx.x] = Locate(threadIdx.x, offset, mask);
    __syncthreads();
  }

  __device__ bool Has(int row) const { return row < size_; }
  __device__ bool IsFirstLane() const { return threadIdx.x % grid_.lanes == 0; }

  // Visits this thread's rows, and as many in each thread: the last tile may not have them all.
  template <typename Visit>
  __device__ void ForEachRow(Visit visit) const {
    const int step = kBlockThreads / grid_.lanes;
    for (int row = threadIdx.x / grid_.lanes; row < grid_.tile_rows; row += step) visit(row);
  }

  // Calls visit(channel, index in the columns) for each of this thread's packs of a row.
  template <typename Visit>
  __device__ void ForEachPack(int row, Visit visit) const {
    const int taps = grid_.g.taps(), size = grid_.group_channels;
    const int64_t start = int64_t{first_row_ + row} * grid_.g.channels * taps + tap_ * size;
    const int lane = threadIdx.x % grid_.lanes;
    for (int i = lane * kWidth; i < grid_.field_channels; i += grid_.lanes * kWidth) {
      const int channel = first_channel_ + i, group = channel < size ? 0 : channel / size;
      visit(channel, start + int64_t{group} * (taps - 1) * size + channel);
    }
  }

  __device__ int64_t CornerIndex(const Sample<T>& sample, int k, int channel) const {
    return sample.corner + int64_t{k / 2 * grid_.g.x.input + k % 2} * grid_.g.channels + channel;
  }

  // All four before any is used, so that their latencies overlap. Off the map they are zero.
  __device__ void LoadCorners(const T* data, const Sample<T>& sample, int channel,
                              Channels (&corners)[4]) const {
    for (int k = 0; k < 4; ++k) {
      for (T& value : corners[k].value) value = 0;
      if (sample.on_map >> k & 1)
        corners[k] = Channels::Load(data + CornerIndex(sample, k, channel));
    }
  }

  // In an array with `planes` planes for each field: the mask has one, and the offsets two.
  __device__ int64_t FieldIndex(int row, int planes) const {
    const int pixel = grid_.rows.begin + first_row_ + row, size = grid_.output_pixels;
    return (int64_t{pixel / size} * grid_.fields + field_) * planes * size + pixel % size;
  }

 private:
  __device__ AxisSample<T> Along(const ConvAxis& axis, int output, int tap, T offset) const {
    const T position = T(output * axis.stride - axis.pad + tap * axis.dilation) + offset;
    return grid_.g.border == Border::kZeroPad
               ? SampleAxis<Border::kZeroPad>(position, axis.input)
               : SampleAxis<Border::kOriginal2017>(position, axis.input);
  }

  __device__ Sample<T> Locate(int row, const T* offset, const T* mask) const {
    const ConvGeometry& g = grid_.g;
    const int of_batch = grid_.rows.begin + first_row_ + row;
    const int image = of_batch / grid_.output_pixels, pixel = of_batch % grid_.output_pixels;
    const T* dy = offset + FieldIndex(row, 2);
    const AxisSample<T> y = Along(g.y, pixel / grid_.output_width, tap_ / g.x.kernel, dy[0]);
    const AxisSample<T> x =
        Along(g.x, pixel % grid_.output_width, tap_ % g.x.kernel, dy[grid_.output_pixels]);
    const unsigned rows = (y.low >= 0 ? 0b0011 : 0) | (y.low + 1 < g.y.input ? 0b1100 : 0);
    const unsigned columns = (x.low >= 0 ? 0b0101 : 0) | (x.low + 1 < g.x.input ? 0b1010 : 0);
    return {((int64_t{image} * g.y.input + y.low) * g.x.input + x.low) * g.channels,
            y.counts && x.counts ? rows & columns : 0,
            y.fraction,
            x.fraction,
            mask ? mask[FieldIndex(row, 1)] : T(1),
            y.slope,
            x.slope};
  }

  const ColumnGrid& grid_;
  const int field_, tap_, first_channel_, first_row_, size_;
};

template <typename T, int kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    SampleColumns(const ColumnGrid grid, const T* __restrict__ data, const T* __restrict__ offset,
                  const T* __restrict__ mask, T* __restrict__ columns) {
  __shared__ Sample<T> samples[kBlockThreads];
  const ColumnTile<T, kWidth> tile(grid, offset, mask, samples);
  tile.ForEachRow([&](int row) {
    if (!tile.Has(row)) return;
    const Sample<T> sample = samples[row];
    tile.ForEachPack(row, [&](int channel, int64_t index) {
      Pack<T, kWidth> corners[4], sum{};
      tile.LoadCorners(data, sample, channel, corners);
      for (int k = 0; k < 4; ++k) {
        for (int i = 0; i < kWidth; ++i) {
          sum.value[i] = std::fma(sample.Weight(k), corners[k].value[i], sum.value[i]);
        }
      }
      sum.Store(columns + index);
    });
  });
}

// Turns the columns' gradient into those of the data (channels-last, added to), the offsets and
// the mask. It leaves the columns themselves in its place, which the weights' gradient needs next.
template <typename T, int kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    DifferentiateColumns(const ColumnGrid grid, const T* __restrict__ data,
                         const T* __restrict__ offset, const T* __restrict__ mask,
                         T* __restrict__ columns, const ConvOperands<T> diff) {
  using Channels = Pack<T, kWidth>;
  __shared__ Sample<T> samples[kBlockThreads];
  const ColumnTile<T, kWidth> tile(grid, offset, mask, samples);
  tile.ForEachRow([&](int row) {
    const Sample<T> s = tile.Has(row) ? samples[row] : Sample<T>{};
    T by_y = 0, by_x = 0, by_mask = 0;
    const auto differentiate = [&](int channel, int64_t index) {
      const Channels gradient = Channels::Load(columns + index);
      Channels corners[4], column;
      tile.LoadCorners(data, s, channel, corners);
      for (int k = 0; k < 4; ++k) {
        if (!diff.data || !(s.on_map >> k & 1)) continue;
        gradient.AtomicAdd(s.Weight(k), diff.data + tile.CornerIndex(s, k, channel));
      }
      for (int i = 0; i < kWidth; ++i) {
        const T upper_step = corners[1].value[i] - corners[0].value[i];
        const T lower_step = corners[3].value[i] - corners[2].value[i];
        const T upper = std::fma(s.right, upper_step, corners[0].value[i]);
        const T y_step = std::fma(s.right, lower_step, corners[2].value[i]) - upper;
        const T x_step = std::fma(s.down, lower_step - upper_step, upper_step);
        const T value = std::fma(s.down, y_step, upper);
        by_y = std::fma(gradient.value[i], y_step, by_y);
        by_x = std::fma(gradient.value[i], x_step, by_x);
        by_mask = std::fma(gradient.value[i], value, by_mask);
        column.value[i] = s.mask * value;
      }
      if (diff.weight) column.Store(columns + index);
    };
    if (tile.Has(row)) tile.ForEachPack(row, differentiate);

    const bool writes = tile.Has(row) && tile.IsFirstLane();
    if (diff.offset) {
      by_y = SumOfLanes(by_y, grid.lanes);
      by_x = SumOfLanes(by_x, grid.lanes);
      if (writes) {
        T* dy = diff.offset + tile.FieldIndex(row, 2);
        dy[0] = s.mask * s.slope_y * by_y;
        dy[grid.output_pixels] = s.mask * s.slope_x * by_x;
      }
    }
    if (diff.mask) {
      by_mask = SumOfLanes(by_mask, grid.lanes);
      if (writes) diff.mask[tile.FieldIndex(row, 1)] = by_mask;
    }
  });
}

}  // namespace caffe::dcn::gpu

#endif  // CAFFE_KERNELS_DEFORMABLE_COLUMNS_CUH_
