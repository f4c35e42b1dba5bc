// The loops are plain: compiled for each SIMD target, they vectorise the one definition of IoU.
#include "caffe/kernels/box_overlaps.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "simd/dispatch.hpp"

#define HWY_TARGET_INCLUDE "boxes/box_overlaps.cpp"
#include "hwy/foreach_target.h"

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// Boxes with each coordinate in an array of its own.
template <typename T>
class BoxColumns {
 public:
  static constexpr int kCapacity = 128;

  void Add(const Box<T>& box) {
    x1_[size_] = box.x1, y1_[size_] = box.y1, x2_[size_] = box.x2, y2_[size_] = box.y2;
    ++size_;
  }
  HWY_INLINE void Overlaps(const Box<T> box, T* __restrict iou) const {
    for (int i = 0; i < size_; ++i) iou[i] = IoU(box, {x1_[i], y1_[i], x2_[i], y2_[i]});
  }
  // Unused places hold reversed boxes, so that the loop has a fixed length.
  HWY_INLINE bool AnyAbove(const Box<T> box, T threshold) const {
    int count = 0;
    for (int i = 0; i < kCapacity; ++i) {
      count += IoU(box, {x1_[i], y1_[i], x2_[i], y2_[i]}) > threshold;
    }
    return count;
  }

  BoxColumns() { std::fill_n(x1_, kCapacity, T(2)); }

 private:
  T x1_[kCapacity], y1_[kCapacity] = {}, x2_[kCapacity] = {}, y2_[kCapacity] = {};
  int size_ = 0;
};

template <typename T>
void OverlapMatrix(const Box<T>* row_boxes, int rows, const Box<T>* column_boxes, int columns,
                   T* iou) {
  constexpr int kStep = BoxColumns<T>::kCapacity;
#pragma omp parallel for if (size_t(rows) * columns > 50'000)
  for (int first = 0; first < columns; first += kStep) {
    BoxColumns<T> block;
    for (int i = first; i < std::min(first + kStep, columns); ++i) block.Add(column_boxes[i]);
    for (size_t row = 0; row < size_t(rows); ++row) {
      block.Overlaps(row_boxes[row], iou + row * columns + first);
    }
  }
}

template <typename T>
std::vector<int> Survivors(const Box<T>* boxes, const std::vector<int>& order, T threshold,
                           int limit) {
  std::vector<int> kept;
  std::vector<BoxColumns<T>> blocks;
  for (const int candidate : order) {
    if (int(kept.size()) == limit) break;
    size_t block = 0;
    while (block < blocks.size() && !blocks[block].AnyAbove(boxes[candidate], threshold)) ++block;
    if (block < blocks.size()) continue;
    if (kept.size() % BoxColumns<T>::kCapacity == 0) blocks.push_back(BoxColumns<T>());
    blocks.back().Add(boxes[candidate]);
    kept.push_back(candidate);
  }
  return kept;
}

DCN_NAME_BOTH_TYPES(OverlapMatrix);
DCN_NAME_BOTH_TYPES(Survivors);

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::dcn {

DCN_EXPORT_BOTH_TYPES(OverlapMatrix);
DCN_EXPORT_BOTH_TYPES(Survivors);

template <typename T>
void Overlaps(const Box<T>* row_boxes, int rows, const Box<T>* column_boxes, int columns, T* iou) {
  DCN_DISPATCH(OverlapMatrix, T)(row_boxes, rows, column_boxes, columns, iou);
}

template <typename T>
std::vector<int> Best(const T* scores, int count, int limit) {
  std::vector<std::pair<T, int>> ranked;
  ranked.reserve(count);
  for (int i = 0; i < count; ++i) {
    if (!std::isnan(scores[i])) ranked.emplace_back(-scores[i], i);
  }
  std::vector<int> best(std::min<size_t>(limit, ranked.size()));
  std::nth_element(ranked.begin(), ranked.begin() + best.size(), ranked.end());
  std::sort(ranked.begin(), ranked.begin() + best.size());
  for (size_t i = 0; i < best.size(); ++i) best[i] = ranked[i].second;
  return best;
}

template <typename T>
std::vector<int> Suppress(const Box<T>* boxes, const std::vector<int>& order, T threshold,
                          int limit) {
  return DCN_DISPATCH(Survivors, T)(boxes, order, threshold, limit);
}

template void Overlaps(const Box<float>*, int, const Box<float>*, int, float*);
template void Overlaps(const Box<double>*, int, const Box<double>*, int, double*);
template std::vector<int> Best(const float*, int, int);
template std::vector<int> Best(const double*, int, int);
template std::vector<int> Suppress(const Box<float>*, const std::vector<int>&, float, int);
template std::vector<int> Suppress(const Box<double>*, const std::vector<int>&, double, int);

}  // namespace caffe::dcn
#endif  // HWY_ONCE
