// The three RoI poolings, with a thread for each bin of each output. The backward pass finds a
// bin's cells again, as on the CPU.
#include "caffe/kernels/roi_pooling.hpp"
#include "cuda/launch.cuh"
#include "sampling/roi_bins.hpp"

namespace caffe::dcn::gpu {
namespace {

constexpr int64_t TopCount(const RoiGeometry& g) { return int64_t{g.rois} * g.outputs * g.bins(); }

// What an index of the top stands for.
template <typename T>
struct Bin {
  int roi, output, row, column;
  const T* region;
  int64_t map;  // where its map starts in the data

  __device__ Bin(const RoiGeometry& g, const T* rois, int index)
      : roi(index / g.bins() / g.outputs),
        output(index / g.bins() % g.outputs),
        row(index % g.bins() / g.pooled_width),
        column(index % g.pooled_width),
        region(rois + int64_t{5} * roi) {
    const int side = g.group_size;
    const int channel =
        (output * side + row * side / g.pooled_height) * side + column * side / g.pooled_width;
    map = (int64_t(region[0]) * g.channels() + channel) * g.pixels();
  }
};

// Each kind has the value of a bin, and adds the bin's gradient to those that are not null.
template <typename T>
class MaxBin {
 public:
  __device__ MaxBin(const RoiGeometry& g, const RoiInputs<T>& in, const Bin<T>& bin) {
    const float scale = g.spatial_scale;
    const Range rows = MaxPoolingBin(Rows(bin.region), scale, bin.row, g.pooled_height, g.height);
    const Range columns =
        MaxPoolingBin(Columns(bin.region), scale, bin.column, g.pooled_width, g.width);
    for (int row = rows.begin; row < rows.end; ++row) {
      for (int column = columns.begin; column < columns.end; ++column) {
        const int64_t index = bin.map + row * g.width + column;
        if (where_ < 0 || in.data[index] > best_) best_ = in.data[index], where_ = index;
      }
    }
  }

  __device__ T Value() const { return best_; }
  __device__ void Backward(T gradient, T* data_diff, T* /*offset_diff*/) const {
    if (where_ >= 0) atomicAdd(data_diff + where_, gradient);
  }

 private:
  T best_ = 0;
  int64_t where_ = -1;
};

template <typename T>
class AverageBin {
 public:
  __device__ AverageBin(const RoiGeometry& g, const RoiInputs<T>& in, const Bin<T>& bin)
      : data_(in.data),
        map_(bin.map),
        width_(g.width),
        rows_(
            AveragePoolingBin(SpanOnMap(g, Rows(bin.region)), bin.row, g.pooled_height, g.height)),
        columns_(AveragePoolingBin(SpanOnMap(g, Columns(bin.region)), bin.column, g.pooled_width,
                                   g.width)) {}

  __device__ T Value() const {
    T sum = 0;
    ForEachCell([&](int64_t index) { sum += data_[index]; });
    return sum / cells();
  }
  __device__ void Backward(T gradient, T* data_diff, T* /*offset_diff*/) const {
    const T share = gradient / cells();
    ForEachCell([&](int64_t index) { atomicAdd(data_diff + index, share); });
  }

 private:
  __device__ int cells() const { return std::max(rows_.size() * columns_.size(), 1); }

  template <typename Visit>
  __device__ void ForEachCell(Visit visit) const {
    for (int row = rows_.begin; row < rows_.end; ++row) {
      for (int column = columns_.begin; column < columns_.end; ++column) {
        visit(map_ + row * width_ + column);
      }
    }
  }

  const T* data_;
  const int64_t map_;
  const int width_;
  const Range rows_, columns_;
};

template <typename T>
class DeformableBin {
 public:
  __device__ DeformableBin(const RoiGeometry& g, const RoiInputs<T>& in, const Bin<T>& bin)
      : g_(g),
        data_(in.data + bin.map),
        map_(bin.map),
        y_{SpanOnMap(g, Rows(bin.region)), 0, bin.row, g.height},
        x_{SpanOnMap(g, Columns(bin.region)), 0, bin.column, g.width} {
    if (!in.offset) return;
    dx_index_ = OffsetIndex(g, bin.roi, bin.output / (g.outputs / g.offset_classes),
                            PartOfBin(bin.row, g.pooled_height, g.part_size),
                            PartOfBin(bin.column, g.pooled_width, g.part_size));
    x_.offset = g.offset_scale * in.offset[dx_index_];
    y_.offset = g.offset_scale * in.offset[dx_index_ + g.part_size * g.part_size];
  }

  __device__ T Value() const {
    T sum = 0;
    int count = 0;
    ForEachSample([&](const Corners& at) {
      for (int k = 0; k < 4; ++k) sum = std::fma(at.Weight(k), data_[at.index[k]], sum);
      ++count;
    });
    return count ? sum / count : 0;
  }

  __device__ void Backward(T gradient, T* data_diff, T* offset_diff) const {
    const int count = Count(y_) * Count(x_);
    if (count == 0) return;
    const T share = gradient / count;
    T by_y = 0, by_x = 0;
    ForEachSample([&](const Corners& at) {
      for (int k = 0; k < 4 && data_diff; ++k) {
        atomicAdd(data_diff + map_ + at.index[k], share * at.Weight(k));
      }
      if (!offset_diff) return;
      T value[4];
      for (int k = 0; k < 4; ++k) value[k] = data_[at.index[k]];
      by_y += (1 - at.right) * (value[2] - value[0]) + at.right * (value[3] - value[1]);
      by_x += (1 - at.down) * (value[1] - value[0]) + at.down * (value[3] - value[2]);
    });
    if (!offset_diff) return;
    T* dx = offset_diff + dx_index_;
    atomicAdd(dx, share * by_x * g_.offset_scale * x_.span.length);
    atomicAdd(dx + g_.part_size * g_.part_size, share * by_y * g_.offset_scale * y_.span.length);
  }

 private:
  struct Axis {
    RoiSpan<T> span;
    T offset;
    int bin, size;
  };

  // On a whole pixel both corners of an axis are the same, so it has no slope.
  struct Corners {
    int index[4];
    T down, right;

    __device__ T Weight(int k) const {
      return (k < 2 ? 1 - down : down) * (k % 2 ? right : 1 - right);
    }
  };

  __device__ AxisSample<T> Sample(const Axis& axis, int i) const {
    return SampleAxisForPooling(
        DeformableBinSample(axis.span, axis.offset, axis.bin, g_.pooled_width, i, g_.samples),
        axis.size);
  }

  __device__ int Count(const Axis& axis) const {
    int count = 0;
    for (int i = 0; i < g_.samples; ++i) count += Sample(axis, i).counts;
    return count;
  }

  template <typename Visit>
  __device__ void ForEachSample(Visit visit) const {
    for (int i = 0; i < g_.samples; ++i) {
      const AxisSample<T> y = Sample(y_, i);
      for (int j = 0; j < g_.samples && y.counts; ++j) {
        const AxisSample<T> x = Sample(x_, j);
        if (!x.counts) continue;
        const int upper = y.low * g_.width + x.low, right = x.fraction > 0;
        const int lower = upper + (y.fraction > 0 ? g_.width : 0);
        visit(Corners{{upper, upper + right, lower, lower + right}, y.fraction, x.fraction});
      }
    }
  }

  const RoiGeometry& g_;
  const T* data_;
  const int64_t map_;
  Axis y_, x_;
  int64_t dx_index_ = 0;
};

template <typename Kind, typename T>
__global__ void Pool(const RoiGeometry g, const RoiInputs<T> in, T* top) {
  const int64_t i = ThreadIndex();
  if (i < TopCount(g)) top[i] = Kind(g, in, Bin<T>(g, in.rois, i)).Value();
}

template <typename Kind, typename T>
__global__ void Unpool(const RoiGeometry g, const RoiInputs<T> in, const T* top_diff, T* data_diff,
                       T* offset_diff) {
  const int64_t i = ThreadIndex();
  // Hard example mining leaves most regions without a gradient.
  if (i >= TopCount(g) || top_diff[i] == 0) return;
  Kind(g, in, Bin<T>(g, in.rois, i)).Backward(top_diff[i], data_diff, offset_diff);
}

}  // namespace

template <typename T>
void RoiPoolingForward(const RoiGeometry& g, const RoiInputs<T>& in, T* top) {
  const auto kernel = g.kind == RoiPooling::kMax       ? Pool<MaxBin<T>, T>
                      : g.kind == RoiPooling::kAverage ? Pool<AverageBin<T>, T>
                                                       : Pool<DeformableBin<T>, T>;
  LaunchThreads(kernel, TopCount(g), g, in, top);
}

template <typename T>
void RoiPoolingBackward(const RoiGeometry& g, const RoiInputs<T>& in, const T* top_diff,
                        T* data_diff, T* offset_diff) {
  if (!data_diff && !offset_diff) return;
  if (data_diff) Clear(data_diff, int64_t{g.batch} * g.channels() * g.pixels());
  if (offset_diff) Clear(offset_diff, OffsetIndex(g, g.rois, 0, 0, 0));
  const auto kernel = g.kind == RoiPooling::kMax       ? Unpool<MaxBin<T>, T>
                      : g.kind == RoiPooling::kAverage ? Unpool<AverageBin<T>, T>
                                                       : Unpool<DeformableBin<T>, T>;
  LaunchThreads(kernel, TopCount(g), g, in, top_diff, data_diff, offset_diff);
}

template void RoiPoolingForward(const RoiGeometry&, const RoiInputs<float>&, float*);
template void RoiPoolingForward(const RoiGeometry&, const RoiInputs<double>&, double*);
template void RoiPoolingBackward(const RoiGeometry&, const RoiInputs<float>&, const float*, float*,
                                 float*);
template void RoiPoolingBackward(const RoiGeometry&, const RoiInputs<double>&, const double*,
                                 double*, double*);

}  // namespace caffe::dcn::gpu
