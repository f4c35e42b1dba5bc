// The weights that read one block of channels, as a matrix with the channels innermost.
#if defined(CAFFE_KERNELS_BLOCK_FILTERS_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_BLOCK_FILTERS_INL_HPP_
#undef CAFFE_KERNELS_BLOCK_FILTERS_INL_HPP_
#else
#define CAFFE_KERNELS_BLOCK_FILTERS_INL_HPP_
#endif

#include <algorithm>
#include <cstddef>

#include "caffe/kernels/deformable_conv.hpp"
#include "common/partition.hpp"
#include "common/prefetch.hpp"
#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// The matrix has a row of (taps, kWidth) for each output that any of the channels feeds. Where a
// block straddles weight groups, the entries of unconnected pairs are zero.
template <typename T, int kWidth>
class BlockFilters {
 public:
  BlockFilters(const ConvGeometry& g, Range channels) : g_(g), channels_(channels) {}

  static int RowSize(const ConvGeometry& g) { return RoundUp(g.taps() * kWidth, kLanes<T>); }

  Range outputs() const {
    return {channels_.begin / g_.channels_per_group() * g_.outputs_per_group(),
            DivideUp(channels_.end, g_.channels_per_group()) * g_.outputs_per_group()};
  }

  void Pack(Range rows, const T* weight, T* matrix) const {
    const size_t row_size = RowSize(g_);
    std::fill(matrix + rows.begin * row_size, matrix + rows.end * row_size, T(0));
    ForEachWeight(rows, weight, [&](T value, size_t entry) { matrix[entry] = value; });
  }

  void AddTo(Range rows, const T* matrix, T* weight) const {
    ForEachWeight(rows, weight, [&](T& value, size_t entry) { value += matrix[entry]; });
  }

 private:
  static constexpr size_t kRowsAhead = 4;

  // Calls visit(a weight, its index in the matrix).
  template <typename Weight, typename Visit>
  HWY_INLINE void ForEachWeight(Range rows, Weight* weight, Visit visit) const {
    const int per_group = g_.channels_per_group(), first_output = outputs().begin;
    const size_t taps = g_.taps(), row_size = RowSize(g_);
    for (int row = rows.begin; row < rows.end; ++row) {
      const int output = first_output + row;
      const int group_begin = output / g_.outputs_per_group() * per_group;
      const Range connected = Range{group_begin, group_begin + per_group}.Within(channels_);
      size_t index = (size_t(output) * per_group + connected.begin - group_begin) * taps;
      Prefetch(weight + index + kRowsAhead * per_group * taps, connected.size() * taps);
      for (int channel = connected.begin; channel < connected.end; ++channel) {
        const size_t entry = row * row_size + (channel - channels_.begin);
        for (size_t tap = 0; tap < taps; ++tap) visit(weight[index++], entry + tap * kWidth);
      }
    }
  }

  const ConvGeometry& g_;
  Range channels_;
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
