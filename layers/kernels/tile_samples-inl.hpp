// Sampling positions for a tile of output pixels, computed once for all channels that share them.
#if defined(CAFFE_KERNELS_TILE_SAMPLES_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_TILE_SAMPLES_INL_HPP_
#undef CAFFE_KERNELS_TILE_SAMPLES_INL_HPP_
#else
#define CAFFE_KERNELS_TILE_SAMPLES_INL_HPP_
#endif

#include <cstddef>

#include "blocked_map-inl.hpp"
#include "sampling.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

constexpr int kTilePixels = 64;

// One tap's samples over a tile.
template <typename T>
struct TapSamples {
  int cell[kTilePixels];      // of the top left corner
  T weight[4][kTilePixels];   // of the corners in row order, mask included
};

// What only the backward pass needs to know of them.
template <typename T>
struct TapSlopes {
  T fraction_y[kTilePixels], fraction_x[kTilePixels];
  T slope_y[kTilePixels], slope_x[kTilePixels];  // mask included
};

template <typename T>
class TileLocator {
 public:
  TileLocator(const ConvGeometry& g, const ConvOperands<const T>& in, int image, Range pixels)
      : g_(g), in_(in), image_(image), pixels_(pixels) {
    const int width = g.x.output();
    int row = pixels.begin / width, column = pixels.begin % width;
    for (int i = 0; i < pixels.size(); ++i) {
      origin_y_[i] = row * g.y.stride - g.y.pad;
      origin_x_[i] = column * g.x.stride - g.x.pad;
      no_mask_[i] = T(1);
      if (++column == width) column = 0, ++row;
    }
  }

  // Fills one entry per tap. Positions past the tile's end, up to a whole vector, read zero.
  template <bool kSlopes>
  void Locate(int deformable_group, TapSamples<T>* samples, TapSlopes<T>* slopes) const {
    if (g_.border == Border::kZeroPad) {
      LocateTaps<Border::kZeroPad, kSlopes>(deformable_group, samples, slopes);
    } else {
      LocateTaps<Border::kOriginal2017, kSlopes>(deformable_group, samples, slopes);
    }
  }

 private:
  template <Border kBorder, bool kSlopes>
  void LocateTaps(int deformable_group, TapSamples<T>* samples, TapSlopes<T>* slopes) const {
    const MapLayout layout(g_);
    const int nowhere = layout.nowhere(), count = pixels_.size(), taps = g_.taps();
    const size_t plane = g_.output_pixels();
    const size_t first_field = (size_t(image_) * g_.deformable_groups + deformable_group) * taps;
    for (int tap = 0; tap < taps; ++tap) {
      const T* dy = in_.offset + 2 * (first_field + tap) * plane + pixels_.begin;
      const T* dx = dy + plane;
      const T* mask = in_.mask ? in_.mask + (first_field + tap) * plane + pixels_.begin : no_mask_;
      const int tap_y = tap / g_.x.kernel * g_.y.dilation;
      const int tap_x = tap % g_.x.kernel * g_.x.dilation;
      TapSamples<T>& out = samples[tap];
#pragma GCC ivdep
      for (int i = 0; i < count; ++i) {
        const auto [y_counts, row, down, slope_y] =
            SampleAxis<kBorder>(T(origin_y_[i] + tap_y) + dy[i], layout.height);
        const auto [x_counts, column, right, slope_x] =
            SampleAxis<kBorder>(T(origin_x_[i] + tap_x) + dx[i], layout.width);
        out.cell[i] = y_counts & x_counts ? layout.Cell(row, column) : nowhere;
        const T upper = mask[i] * (T(1) - down), lower = mask[i] * down;
        out.weight[0][i] = upper * (T(1) - right);
        out.weight[1][i] = upper * right;
        out.weight[2][i] = lower * (T(1) - right);
        out.weight[3][i] = lower * right;
        if constexpr (kSlopes) {
          slopes[tap].fraction_y[i] = down;
          slopes[tap].fraction_x[i] = right;
          slopes[tap].slope_y[i] = mask[i] * slope_y;
          slopes[tap].slope_x[i] = mask[i] * slope_x;
        }
      }
      for (int i = count; i < RoundUp(count, kLanes<T>); ++i) {
        out.cell[i] = nowhere;
        for (auto& corner : out.weight) corner[i] = T(0);
      }
    }
  }

  const ConvGeometry& g_;
  const ConvOperands<const T>& in_;
  int image_;
  Range pixels_;
  int origin_y_[kTilePixels], origin_x_[kTilePixels];
  T no_mask_[kTilePixels];
};

// The value of sample i for a block of channels. `below` is the distance between map rows.
template <class D, typename T>
HWY_INLINE hn::Vec<D> Interpolate(D d, const T* map, size_t below, const TapSamples<T>& s, int i) {
  constexpr size_t kRight = hn::MaxLanes(D());
  const T* corner = map + s.cell[i] * kRight;
  auto value = hn::Mul(hn::Set(d, s.weight[0][i]), hn::Load(d, corner));
  value = hn::MulAdd(hn::Set(d, s.weight[1][i]), hn::Load(d, corner + kRight), value);
  value = hn::MulAdd(hn::Set(d, s.weight[2][i]), hn::Load(d, corner + below), value);
  return hn::MulAdd(hn::Set(d, s.weight[3][i]), hn::Load(d, corner + below + kRight), value);
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
