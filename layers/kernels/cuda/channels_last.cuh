// Between planes, (images, channels, pixels), and rows of channels, one for each pixel of each
// image. A block turns a tile in shared memory, so that both sides are coalesced.
#ifndef CAFFE_KERNELS_CHANNELS_LAST_CUH_
#define CAFFE_KERNELS_CHANNELS_LAST_CUH_

#include "cuda/launch.cuh"

namespace caffe::dcn::gpu {

// Some consecutive rows of such planes.
struct RowLayout {
  int channels, pixels;
  Range rows;

  constexpr int channel_tiles() const { return DivideUp(channels, kWarp); }
  constexpr int64_t tiles() const {
    return int64_t{DivideUp(rows.size(), kWarp)} * channel_tiles();
  }
};

// A thread's share of its block's tile. Each visit gets the element of the tile and its index.
template <typename T>
class TileWalk {
 public:
  using Tile = T[kWarp][kWarp + 1];  // the spare column keeps a warp's lanes in different banks

  __device__ TileWalk(const RowLayout& layout, Tile& tile)
      : layout_(layout),
        tile_(tile),
        first_row_(blockIdx.x / layout.channel_tiles() * kWarp),
        first_channel_(blockIdx.x % layout.channel_tiles() * kWarp),
        rows_left_(layout.rows.size() - first_row_),
        channels_left_(layout.channels - first_channel_) {}

  template <typename Visit>
  __device__ void InPlanes(Visit visit) const {
    const int lane = threadIdx.x % kWarp;
    if (lane >= rows_left_) return;
    const int row = layout_.rows.begin + first_row_ + lane;
    const int64_t plane = int64_t{row / layout_.pixels} * layout_.channels + first_channel_;
    for (int i = threadIdx.x / kWarp; i < kWarp && i < channels_left_; i += kBlockWarps) {
      visit(tile_[i][lane], (plane + i) * layout_.pixels + row % layout_.pixels,
            first_channel_ + i);
    }
  }

  template <typename Visit>
  __device__ void InRows(Visit visit) const {
    const int lane = threadIdx.x % kWarp;
    if (lane >= channels_left_) return;
    for (int i = threadIdx.x / kWarp; i < kWarp && i < rows_left_; i += kBlockWarps) {
      visit(tile_[lane][i], int64_t{first_row_ + i} * layout_.channels + first_channel_ + lane);
    }
  }

 private:
  const RowLayout layout_;
  Tile& tile_;
  const int first_row_, first_channel_, rows_left_, channels_left_;
};

template <typename T>
__global__ void TurnToRows(RowLayout layout, const T* __restrict__ planes, T* __restrict__ rows) {
  __shared__ typename TileWalk<T>::Tile tile;
  const TileWalk<T> walk(layout, tile);
  walk.InPlanes([&](T& value, int64_t index, int /*channel*/) { value = planes[index]; });
  __syncthreads();
  walk.InRows([&](T value, int64_t index) { rows[index] = value; });
}

template <typename T>
__global__ void TurnToPlanes(RowLayout layout, const T* __restrict__ rows, T* __restrict__ planes,
                             const T* __restrict__ bias, bool accumulate) {
  __shared__ typename TileWalk<T>::Tile tile;
  const TileWalk<T> walk(layout, tile);
  walk.InRows([&](T& value, int64_t index) { value = rows[index]; });
  __syncthreads();
  walk.InPlanes([&](T value, int64_t index, int channel) {
    if (bias) value += bias[channel];
    planes[index] = accumulate ? planes[index] + value : value;
  });
}

// `rows` holds only those that the layout names, and `planes` all of them.
template <typename T>
void ToRows(const RowLayout& layout, const T* planes, T* rows) {
  LaunchBlocks(TurnToRows<T>, layout.tiles(), layout, planes, rows);
}

template <typename T>
void ToPlanes(const RowLayout& layout, const T* rows, T* planes, const T* bias = nullptr) {
  LaunchBlocks(TurnToPlanes<T>, layout.tiles(), layout, rows, planes, bias, false);
}

template <typename T>
void AddToPlanes(const RowLayout& layout, const T* rows, T* planes) {
  LaunchBlocks(TurnToPlanes<T>, layout.tiles(), layout, rows, planes, nullptr, true);
}

}  // namespace caffe::dcn::gpu

#endif  // CAFFE_KERNELS_CHANNELS_LAST_CUH_
