// Sampling positions for a tile of output pixels, computed once for all channels that share them.
#if defined(CAFFE_KERNELS_TILE_SAMPLES_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_TILE_SAMPLES_INL_HPP_
#undef CAFFE_KERNELS_TILE_SAMPLES_INL_HPP_
#else
#define CAFFE_KERNELS_TILE_SAMPLES_INL_HPP_
#endif

#include <cstddef>

#include "common/prefetch.hpp"
#include "sampling/blocked_map-inl.hpp"
#include "sampling/sampling.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

constexpr int kTilePixels = 64;

// A window on TapSamples, from some pixel on.
template <typename T>
struct SampleRun {
  const int* corner;
  const T* weights;

  T weight(int which_corner, int i) const { return weights[which_corner * kTilePixels + i]; }
};

// One tap's samples over a tile.
template <typename T>
struct TapSamples {
  int corner[kTilePixels];     // where the top left one lies in a map
  T weights[4 * kTilePixels];  // of each corner in row order, mask included

  SampleRun<T> From(int pixel) const { return {corner + pixel, weights + pixel}; }
};

// A map, and the same map one row further down.
template <typename T>
struct MapRows {
  T *upper, *lower;
};

// What only the backward pass needs to know of them.
template <typename T>
struct TapSlopes {
  T fraction_y[kTilePixels], fraction_x[kTilePixels];
  T slope_y[kTilePixels], slope_x[kTilePixels];  // mask included
};

template <typename T, int kWidth>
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
    const MapLayout layout{g_.y.input, g_.x.input};
    const int nowhere = layout.nowhere(), count = pixels_.size(), taps = g_.taps();
    const size_t plane = g_.output_pixels();
    const size_t first_field = (size_t(image_) * g_.deformable_groups + deformable_group) * taps;
    for (int tap = 0; tap < taps; ++tap) {
      const T* dy = in_.offset + 2 * (first_field + tap) * plane + pixels_.begin;
      const T* dx = dy + plane;
      const T* mask = in_.mask ? in_.mask + (first_field + tap) * plane + pixels_.begin : no_mask_;
      const int tap_y = tap / g_.x.kernel * g_.y.dilation;
      const int tap_x = tap % g_.x.kernel * g_.x.dilation;
      Prefetch(dy + count, kTilePixels);  // for the next tile
      Prefetch(dx + count, kTilePixels);
      TapSamples<T>& out = samples[tap];
#pragma GCC ivdep
      for (int i = 0; i < count; ++i) {
        const auto [y_counts, row, down, slope_y] =
            SampleAxis<kBorder>(T(origin_y_[i] + tap_y) + dy[i], layout.height);
        const auto [x_counts, column, right, slope_x] =
            SampleAxis<kBorder>(T(origin_x_[i] + tap_x) + dx[i], layout.width);
        out.corner[i] = (y_counts & x_counts ? layout.Cell(row, column) : nowhere) * kWidth;
        const T upper = mask[i] * (T(1) - down), lower = mask[i] * down;
        out.weights[i] = upper * (T(1) - right);
        out.weights[kTilePixels + i] = upper * right;
        out.weights[2 * kTilePixels + i] = lower * (T(1) - right);
        out.weights[3 * kTilePixels + i] = lower * right;
        if constexpr (kSlopes) {
          slopes[tap].fraction_y[i] = down;
          slopes[tap].fraction_x[i] = right;
          slopes[tap].slope_y[i] = mask[i] * slope_y;
          slopes[tap].slope_x[i] = mask[i] * slope_x;
        }
      }
      for (int i = count; i < RoundUp(count, kLanes<T>); ++i) {
        out.corner[i] = nowhere * kWidth;
        for (int k = 0; k < 4; ++k) out.weights[k * kTilePixels + i] = T(0);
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

// The value of sample i for a block of channels.
template <class D, typename T>
HWY_INLINE hn::Vec<D> Interpolate(D d, MapRows<const T> map, SampleRun<T> run, int i) {
  constexpr size_t kRight = hn::MaxLanes(D());
  const T *upper = map.upper + run.corner[i], *lower = map.lower + run.corner[i];
  auto value = hn::Mul(hn::Set(d, run.weight(0, i)), hn::Load(d, upper));
  value = hn::MulAdd(hn::Set(d, run.weight(1, i)), hn::Load(d, upper + kRight), value);
  value = hn::MulAdd(hn::Set(d, run.weight(2, i)), hn::Load(d, lower), value);
  return hn::MulAdd(hn::Set(d, run.weight(3, i)), hn::Load(d, lower + kRight), value);
}

// The hardware cannot foresee scattered samples, but the next block's lie where this one's do.
template <int kWidth, typename T>
HWY_INLINE void PrefetchCorners(MapRows<const T> map, int corner) {
  for (const T* row : {map.upper, map.lower}) {
    Prefetch(row + corner);
    if (kWidth * sizeof(T) >= kCacheLine) Prefetch(row + corner + kWidth);
  }
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
