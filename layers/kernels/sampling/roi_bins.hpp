// Where the bins of a region of interest lie, along one axis, for each kind of pooling.
// Any coordinates are safe, NaN included: they become integers only once clamped to the map.
#ifndef CAFFE_KERNELS_ROI_BINS_HPP_
#define CAFFE_KERNELS_ROI_BINS_HPP_

#include <cmath>

#include "caffe/kernels/host_device.hpp"
#include "caffe/kernels/roi_pooling.hpp"
#include "common/partition.hpp"
#include "sampling/sampling.hpp"

namespace caffe::dcn {

// A region's two ends, both inclusive, in pixels of the network's input.
template <typename T>
struct RoiAxis {
  T first, last;
};

template <typename T>
constexpr RoiAxis<T> Columns(const T* roi) {
  return {roi[1], roi[3]};
}

template <typename T>
constexpr RoiAxis<T> Rows(const T* roi) {
  return {roi[2], roi[4]};
}

// The whole cells in [begin, end) that lie on a map of `size`.
constexpr Range CellsOnMap(float begin, float end, int size) {
  const int first = static_cast<int>(Clamp<double>(begin, size));
  return {first, std::max(first, static_cast<int>(Clamp<double>(end, size)))};
}

// Fast R-CNN. In float whatever T is, since trained models depend on how its edges round.
template <typename T>
DCN_HOST_DEVICE Range MaxPoolingBin(RoiAxis<T> roi, float scale, int bin, int bins, int size) {
  const float start = std::round(float(roi.first) * scale);
  const float step = std::max(std::round(float(roi.last) * scale) - start + 1, 1.f) / bins;
  return CellsOnMap(start + std::floor(bin * step), start + std::ceil((bin + 1) * step), size);
}

// A region on the map, as R-FCN and deformable pooling place it.
template <typename T>
struct RoiSpan {
  T start, length;
};

template <typename T>
DCN_HOST_DEVICE RoiSpan<T> SpanOnMap(const RoiGeometry& g, RoiAxis<T> roi) {
  const T scale = g.spatial_scale, shift = g.kind == RoiPooling::kDeformable ? T(0.5) : T(0);
  const T start = std::round(roi.first) * scale - shift;
  return {start, std::max((std::round(roi.last) + 1) * scale - shift - start, T(0.1))};
}

// R-FCN.
template <typename T>
DCN_HOST_DEVICE Range AveragePoolingBin(RoiSpan<T> roi, int bin, int bins, int size) {
  const float start = roi.start, step = float(roi.length) / bins;
  return CellsOnMap(std::floor(bin * step + start), std::ceil((bin + 1) * step + start), size);
}

// Which offset a bin takes. In float, as the authors' is: for some sizes it falls one short.
constexpr int PartOfBin(int bin, int bins, int parts) {
  return std::min(static_cast<int>(float(bin) / bins * parts), parts - 1);
}

// Of a part's dx; its dy lies part_size^2 further on.
constexpr int64_t OffsetIndex(const RoiGeometry& g, int roi, int offset_class, int row,
                              int column) {
  const int64_t field = int64_t{roi} * g.offset_classes + offset_class;
  return (2 * field * g.part_size + row) * g.part_size + column;
}

// Samples start at the bin's edge, moved by `offset` times the region's length.
template <typename T>
constexpr T DeformableBinSample(RoiSpan<T> roi, T offset, int bin, int bins, int sample,
                                int samples) {
  const T step = roi.length / bins;
  return (bin * step + roi.start) + offset * roi.length + sample * (step / samples);
}

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_ROI_BINS_HPP_
