#include <algorithm>
#include <cmath>

#include "caffe/kernels/offset_learning.hpp"
#include "sampling/roi_bins.hpp"

namespace caffe::dcn {
namespace {

template <typename T>
double RootMeanSquare(const T* values, int64_t count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) sum += double(values[i]) * values[i];
  return count ? std::sqrt(sum / count) : 0;
}

template <typename T>
class Puller {
 public:
  // One coordinate of a sample: start + reach * offset[index], on a side of `size` cells.
  struct Axis {
    int64_t index;
    T start, reach;
    int size;
  };

  Puller(const T* offset, int64_t count, T pull, T* diff) : offset_(offset), diff_(diff) {
    summary.size = RootMeanSquare(offset, count);
    // Where all samples are off the map there is no gradient to compare with, and any pull will do.
    const T usual = RootMeanSquare(diff, count);
    strength_ = pull * (usual > 0 ? usual : T(1e-20));
  }

  void Visit(const Axis& y, const Axis& x) {
    if (!IsOnMap(y.start, y) || !IsOnMap(x.start, x)) return;
    ++summary.began_on_map;
    const bool down = Pull(y), across = Pull(x);
    summary.left_map += !(down && across);
  }

  OffsetSummary summary;

 private:
  static constexpr T kFarthest = 10;  // the pull grows no more from here

  static bool IsOnMap(T place, const Axis& axis) { return place > -1 && place < axis.size; }

  bool Pull(const Axis& axis) {
    const T place = axis.start + axis.reach * offset_[axis.index];
    const T nearest =
        std::clamp(place, std::min(axis.start, T(0)), std::max(axis.start, T(axis.size - 1)));
    if (strength_ && place != nearest) {
      diff_[axis.index] +=
          strength_ * std::clamp((place - nearest) / axis.reach, -kFarthest, kFarthest);
    }
    return IsOnMap(place, axis);
  }

  const T* offset_;
  T* diff_;
  T strength_;
};

}  // namespace

template <typename T>
OffsetSummary PullBack(const ConvGeometry& g, const T* offset, T pull, T* diff) {
  const int64_t pixels = g.output_pixels(),
                fields = int64_t{g.batch} * g.deformable_groups * g.taps();
  const int rows = g.y.output(), columns = g.x.output();
  const auto start = [](const ConvAxis& axis, int output, int tap) {
    return T(int64_t{output} * axis.stride - axis.pad + int64_t{tap} * axis.dilation);
  };
  Puller<T> puller(offset, 2 * fields * pixels, pull, diff);
  for (int64_t field = 0; field < fields; ++field) {
    const int tap_row = field % g.taps() / g.x.kernel, tap_column = field % g.x.kernel;
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) {
        const int64_t index = 2 * field * pixels + row * columns + column;
        puller.Visit({index, start(g.y, row, tap_row), 1, g.y.input},
                     {index + pixels, start(g.x, column, tap_column), 1, g.x.input});
      }
    }
  }
  return puller.summary;
}

template <typename T>
OffsetSummary PullBack(const RoiGeometry& g, const T* rois, const T* offset, T pull, T* diff) {
  const int parts = g.part_size;
  Puller<T> puller(offset, OffsetIndex(g, g.rois, 0, 0, 0), pull, diff);
  for (int roi = 0; roi < g.rois; ++roi) {
    const RoiSpan<T> down = SpanOnMap(g, Rows(rois + 5 * roi)),
                     across = SpanOnMap(g, Columns(rois + 5 * roi));
    const auto centre = [&](RoiSpan<T> span, int part) {
      return DeformableBinSample(span, T(0), part, parts, 1, 2);
    };
    for (int field = 0; field < g.offset_classes; ++field) {
      for (int row = 0; row < parts; ++row) {
        for (int column = 0; column < parts; ++column) {
          const int64_t index = OffsetIndex(g, roi, field, row, column);
          puller.Visit(
              {index + parts * parts, centre(down, row), g.offset_scale * down.length, g.height},
              {index, centre(across, column), g.offset_scale * across.length, g.width});
        }
      }
    }
  }
  return puller.summary;
}

template OffsetSummary PullBack(const ConvGeometry&, const float*, float, float*);
template OffsetSummary PullBack(const ConvGeometry&, const double*, double, double*);
template OffsetSummary PullBack(const RoiGeometry&, const float*, const float*, float, float*);
template OffsetSummary PullBack(const RoiGeometry&, const double*, const double*, double, double*);

}  // namespace caffe::dcn
