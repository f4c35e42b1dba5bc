// A single-threaded matrix product for tiles that are already in cache.
// The left factor is read one scalar at a time, so it needs no packing: weights come straight
// from their blob, and no copy of them can go stale.
#if defined(CAFFE_KERNELS_TILE_PRODUCT_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_TILE_PRODUCT_INL_HPP_
#undef CAFFE_KERNELS_TILE_PRODUCT_INL_HPP_
#else
#define CAFFE_KERNELS_TILE_PRODUCT_INL_HPP_
#endif

#include <algorithm>
#include <cstddef>

#include "common/partition.hpp"
#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// c = a * b, or c += a * b. The rows of b and c are aligned, whole vectors.
template <typename T>
struct TileProduct {
  int rows, depth, vectors;
  const T* a;
  ptrdiff_t a_row_stride, a_depth_stride;
  const T* b;
  T* c;
  ptrdiff_t stride;  // between rows of b, and of c
  bool accumulate;
};

constexpr bool kHas32Registers = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3);
constexpr int kAccumulators = kHas32Registers ? 24 : 12;
constexpr int kMaxPanelVectors = kHas32Registers ? 4 : 3;

// One block of c, which stays in registers for the whole depth.
template <int kRows, int kVectors, typename T>
HWY_INLINE void MultiplyBlock(const TileProduct<T>& p, int row, int vector) {
  const hn::ScalableTag<T> d;
  const ptrdiff_t stride = p.stride, row_stride = p.a_row_stride, step = p.a_depth_stride;
  const T* a = p.a + row * row_stride;
  const T* b = p.b + vector * kLanes<T>;
  T* c = p.c + row * stride + vector * kLanes<T>;

  hn::Vec<decltype(d)> sum[kRows][kVectors];
  DCN_UNROLL
  for (int i = 0; i < kRows; ++i) {
    DCN_UNROLL
    for (int j = 0; j < kVectors; ++j) sum[i][j] = hn::Zero(d);
  }
  for (int k = p.depth; k > 0; --k, a += step, b += stride) {
    hn::Vec<decltype(d)> right[kVectors];
    DCN_UNROLL
    for (int j = 0; j < kVectors; ++j) right[j] = hn::Load(d, b + j * kLanes<T>);
    DCN_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const auto left = hn::Set(d, a[i * row_stride]);
      DCN_UNROLL
      for (int j = 0; j < kVectors; ++j) sum[i][j] = hn::MulAdd(left, right[j], sum[i][j]);
    }
  }
  const bool accumulate = p.accumulate;
  DCN_UNROLL
  for (int i = 0; i < kRows; ++i, c += stride) {
    DCN_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      T* target = c + j * kLanes<T>;
      hn::Store(accumulate ? hn::Add(sum[i][j], hn::Load(d, target)) : sum[i][j], d, target);
    }
  }
}

// A panel of kVectors columns, from `row` down. Leftover rows go to ever shorter blocks.
template <int kVectors, int kRows, typename T>
HWY_NOINLINE void MultiplyPanel(const TileProduct<T>& p, int row, int vector) {
  for (; row + kRows <= p.rows; row += kRows) MultiplyBlock<kRows, kVectors>(p, row, vector);
  if constexpr (kRows > 1) {
    if (row < p.rows) MultiplyPanel<kVectors, (kRows > 4 ? 4 : kRows > 2 ? 2 : 1)>(p, row, vector);
  }
}

template <int kVectors, typename T>
HWY_INLINE void MultiplyColumns(const TileProduct<T>& p, Range vectors) {
  if (vectors.size() == kVectors) {
    MultiplyPanel<kVectors, std::min(8, kAccumulators / kVectors)>(p, 0, vectors.begin);
  } else if constexpr (kVectors > 1) {
    MultiplyColumns<kVectors - 1>(p, vectors);
  }
}

template <typename T>
HWY_INLINE void Multiply(const TileProduct<T>& p) {
  const int panels = DivideUp(p.vectors, kMaxPanelVectors);
  for (int panel = 0; panel < panels; ++panel) {
    MultiplyColumns<kMaxPanelVectors>(p, Range{0, p.vectors}.Share(panel, panels));
  }
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
