// Feature maps rearranged for sampling. A block of channels lies in one vector per pixel, so a
// bilinear sample of all of them is four plain loads, and a border of zeros removes range tests.
#if defined(CAFFE_KERNELS_BLOCKED_MAP_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_BLOCKED_MAP_INL_HPP_
#undef CAFFE_KERNELS_BLOCKED_MAP_INL_HPP_
#else
#define CAFFE_KERNELS_BLOCKED_MAP_INL_HPP_
#endif

#include <algorithm>
#include <cstddef>

#include "caffe/kernels/deformable_conv.hpp"
#include "common/partition.hpp"
#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// Numbers the cells of a bordered map. One zero cell lies between rows, one zero row above the
// map, and two below it: the corners of a sample that does not count.
struct MapLayout {
  int height, width;

  int pitch() const { return width + 1; }
  int Cell(int row, int column) const { return (row + 1) * pitch() + column + 1; }
  int nowhere() const { return Cell(height, -1); }
  size_t cells() const { return size_t(height + 3) * pitch(); }
};

// Cuts channels into blocks of at most kWidth, each within one deformable group.
template <int kWidth>
class ChannelBlocks {
 public:
  explicit ChannelBlocks(const ConvGeometry& g)
      : group_channels_(g.channels_per_deformable_group()),
        per_group_(DivideUp(group_channels_, kWidth)),
        count_(per_group_ * g.deformable_groups) {}

  int count() const { return count_; }
  int DeformableGroup(int block) const { return block / per_group_; }
  bool StartsGroup(int block) const { return block % per_group_ == 0; }
  Range Channels(int block) const {
    const int group_begin = DeformableGroup(block) * group_channels_;
    const int begin = group_begin + block % per_group_ * kWidth;
    return {begin, std::min(begin + kWidth, group_begin + group_channels_)};
  }

 private:
  int group_channels_, per_group_, count_;
};

// Runs Pass at the narrowest block width that holds a deformable group, or else the widest.
template <template <typename, int> class Pass, typename T, int kWidth = kLanes<T>, typename... Args>
void RunAtBlockWidth(const ConvGeometry& g, const Args&... args) {
  if constexpr (kWidth * sizeof(T) > 16) {
    if (g.channels_per_deformable_group() <= kWidth / 2) {
      return RunAtBlockWidth<Pass, T, kWidth / 2>(g, args...);
    }
  }
  Pass<T, kWidth>(g, args...).Run();
}

// Walks the cells of consecutive pixels, stepping over the border.
class CellCursor {
 public:
  CellCursor(MapLayout layout, int pixel)
      : width_(layout.width),
        column_(pixel % layout.width),
        cell_(layout.Cell(pixel / layout.width, column_)) {}

  size_t Next() {
    const size_t cell = cell_++;
    if (++column_ == width_) column_ = 0, ++cell_;
    return cell;
  }

 private:
  int width_, column_;
  size_t cell_;
};

// Copies `rows` of the first `channels` planes into `map`, with the border around those rows.
template <int kWidth, typename T>
void PackRows(MapLayout layout, Range rows, const T* planes, int channels, T* map) {
  if (rows.size() == 0) return;
  const hn::CappedTag<T, kWidth> d;
  const auto clear = [&](size_t begin, size_t end) {
    std::fill(map + begin * kWidth, map + end * kWidth, T(0));
  };
  if (rows.begin == 0) clear(0, layout.pitch());
  if (rows.end == layout.height) clear(layout.nowhere(), layout.cells());
  for (int row = rows.begin; row < rows.end; ++row) {
    hn::Store(hn::Zero(d), d, map + size_t(layout.Cell(row, -1)) * kWidth);
  }

  const size_t plane = size_t(layout.height) * layout.width;
  const int end = rows.end * layout.width;
  int pixel = rows.begin * layout.width;
  CellCursor cursor(layout, pixel);
  for (; pixel + kWidth <= end; pixel += kWidth) {
    hn::Vec<decltype(d)> square[kWidth];
    DCN_UNROLL
    for (int c = 0; c < kWidth; ++c) {
      square[c] = c < channels ? hn::LoadU(d, planes + c * plane + pixel) : hn::Zero(d);
    }
    Transpose(d, square);
    DCN_UNROLL
    for (int i = 0; i < kWidth; ++i) hn::Store(square[i], d, map + cursor.Next() * kWidth);
  }
  for (; pixel < end; ++pixel) {
    T* cell = map + cursor.Next() * kWidth;
    for (int c = 0; c < kWidth; ++c) cell[c] = c < channels ? planes[c * plane + pixel] : T(0);
  }
}

// The inverse of PackRows.
template <int kWidth, typename T>
void UnpackRows(MapLayout layout, Range rows, const T* map, int channels, T* planes) {
  const hn::CappedTag<T, kWidth> d;
  const size_t plane = size_t(layout.height) * layout.width;
  const int end = rows.end * layout.width;
  int pixel = rows.begin * layout.width;
  CellCursor cursor(layout, pixel);
  for (; pixel + kWidth <= end; pixel += kWidth) {
    hn::Vec<decltype(d)> square[kWidth];
    DCN_UNROLL
    for (int i = 0; i < kWidth; ++i) square[i] = hn::Load(d, map + cursor.Next() * kWidth);
    Transpose(d, square);
    DCN_UNROLL
    for (int c = 0; c < kWidth; ++c) {
      if (c < channels) hn::StoreU(square[c], d, planes + c * plane + pixel);
    }
  }
  for (; pixel < end; ++pixel) {
    const T* cell = map + cursor.Next() * kWidth;
    for (int c = 0; c < channels; ++c) planes[c * plane + pixel] = cell[c];
  }
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
