// Winograd's F(4x4, 3x3): a 4x4 tile of a 3x3 convolution in 36 products instead of 144.
// With Y = AT [(G g GT) . (BT d B)] A, each lane of a vector is one channel.
#if defined(CAFFE_KERNELS_WINOGRAD_TRANSFORMS_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_WINOGRAD_TRANSFORMS_INL_HPP_
#undef CAFFE_KERNELS_WINOGRAD_TRANSFORMS_INL_HPP_
#else
#define CAFFE_KERNELS_WINOGRAD_TRANSFORMS_INL_HPP_
#endif

#include <cstddef>

#include "simd/runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

namespace winograd {

constexpr int kTile = 4, kWindow = 6, kProducts = kWindow * kWindow;

// The points are 0, +-p, +-q and infinity. These round less than the textbook's 1 and 2.
constexpr float p = 0.625, q = 1.5, pp = p * p, qq = q * q;

constexpr float kBT[6][6] = {{pp * qq, 0, -pp - qq, 0, 1, 0}, {0, -p * qq, -qq, p, 1, 0},
                             {0, p * qq, -qq, -p, 1, 0},      {0, -q * pp, -pp, q, 1, 0},
                             {0, q * pp, -pp, -q, 1, 0},      {0, pp * qq, 0, -pp - qq, 0, 1}};

constexpr float fp = 1 / (2 * pp * (pp - qq)), fq = 1 / (2 * qq * (qq - pp));
constexpr float kG[6][3] = {{1 / (pp * qq), 0, 0}, {fp, fp * p, fp * pp},  {fp, -fp * p, fp * pp},
                            {fq, fq * q, fq * qq}, {fq, -fq * q, fq * qq}, {0, 0, 1}};

constexpr float kAT[4][6] = {{1, 1, 1, 1, 1, 0},
                             {0, p, -p, q, -q, 0},
                             {0, pp, pp, qq, qq, 0},
                             {0, pp * p, -pp * p, qq * q, -qq * q, 1}};

// A square of vectors in memory.
template <typename Value>
struct Grid {
  Value* values;
  ptrdiff_t row_step, column_step;

  Value* At(int row, int column) const { return values + row * row_step + column * column_step; }
};

// The 36 values of a tile, one in each of 36 arrays.
template <typename Value>
Grid<Value> Spread(Value* first, ptrdiff_t stride) {
  return {first, kWindow * stride, stride};
}

// One row of the matrix, or of its transpose, times `in`. Once unrolled, the zeros cost nothing.
template <const auto& kMatrix, bool kTransposed, int kIn>
HWY_INLINE FloatVector Combine(int row, const FloatVector (&in)[kIn]) {
  FloatVector sum = hn::Zero(Floats());
  bool empty = true;
  DCN_UNROLL
  for (int k = 0; k < kIn; ++k) {
    const float factor = kTransposed ? kMatrix[k][row] : kMatrix[row][k];
    if (factor == 0) continue;
    const FloatVector scale = hn::Set(Floats(), factor);
    if (factor == 1) {
      sum = empty ? in[k] : hn::Add(sum, in[k]);
    } else {
      sum = empty ? hn::Mul(scale, in[k]) : hn::MulAdd(scale, in[k], sum);
    }
    empty = false;
  }
  return sum;
}

// to = M from MT, where M is the matrix or its transpose, of (kOut, kIn).
template <const auto& kMatrix, bool kTransposed, int kOut, int kIn>
HWY_NOINLINE void Sandwich(Grid<const float> from, Grid<float> to) {
  FloatVector half[kOut][kIn];
  DCN_UNROLL
  for (int j = 0; j < kIn; ++j) {
    FloatVector column[kIn];
    DCN_UNROLL
    for (int i = 0; i < kIn; ++i) column[i] = hn::Load(Floats(), from.At(i, j));
    DCN_UNROLL
    for (int i = 0; i < kOut; ++i) half[i][j] = Combine<kMatrix, kTransposed>(i, column);
  }
  DCN_UNROLL
  for (int i = 0; i < kOut; ++i) {
    DCN_UNROLL
    for (int j = 0; j < kOut; ++j) {
      hn::Store(Combine<kMatrix, kTransposed>(j, half[i]), Floats(), to.At(i, j));
    }
  }
}

constexpr auto& TransformWindow = Sandwich<kBT, false, kWindow, kWindow>;
constexpr auto& TransformFilter = Sandwich<kG, false, kWindow, 3>;
constexpr auto& RecoverTile = Sandwich<kAT, false, kTile, kWindow>;
// The transposes of the last two, for the weights' gradient.
constexpr auto& TransformTileGradient = Sandwich<kAT, true, kWindow, kTile>;
constexpr auto& RecoverFilterGradient = Sandwich<kG, true, 3, kWindow>;

}  // namespace winograd

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
