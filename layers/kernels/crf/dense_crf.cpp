// An iteration is one pass over the pixels: a tile is sliced, normalised and splatted for the next
// iteration while it is in cache, so the probabilities are never stored.
#include "caffe/kernels/dense_crf.hpp"

#include <omp.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <stdexcept>
#include <string>

#include "simd/dispatch.hpp"

#define HWY_TARGET_INCLUDE "crf/dense_crf.cpp"
#include "hwy/foreach_target.h"

#include "crf/lattice-inl.hpp"
#include "hwy/contrib/math/math-inl.h"
#include "simd/exponential-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

class MeanField {
 public:
  MeanField(const CrfSettings& s, const CrfInputs& in, float* out)
      : settings_(s),
        in_(in),
        out_(out),
        pixels_(in.height * in.width),
        row_(RoundUp(in.labels, kFloats)),
        tiles_(std::min(omp_get_max_threads(), DivideUp(pixels_, kTile))) {
    const float right = in.width, bottom = in.height;
    for (size_t i = 0; i < s.pos_w.size(); ++i) {
      const Simplices<2> simplices({s.pos_xy_std[i], s.pos_xy_std[i]}, {right, bottom});
      positional_.emplace_back(simplices, in, bands(), row_, s.pos_w[i]);
    }
    for (size_t i = 0; i < s.bi_w.size(); ++i) {
      const float xy = s.bi_xy_std[i], rgb = s.bi_rgb_std[i], most = LargestColour();
      const Simplices<5> simplices({xy, xy, rgb, rgb, rgb}, {right, bottom, most, most, most});
      bilateral_.emplace_back(simplices, in, bands(), row_, s.bi_w[i]);
    }
    Scratch::Provide([&](Scratch& scratch) {
      for (float*& tile : tiles_) tile = scratch.Take<float>(size_t(2) * kTile * row_);
      ForEachLattice([&](auto& lattice) { lattice.Claim(scratch); });
    });
  }

  // Loops over a row of one or two vectors are worth unrolling.
  void Run() {
    row_ == kFloats       ? Iterate<kFloats>()
    : row_ == 2 * kFloats ? Iterate<2 * kFloats>()
                          : Iterate<0>();
  }

 private:
  template <int kRow>
  void Iterate() {
    bool has_nan = false;
#pragma omp parallel num_threads(bands())
    for (int iteration = 0; iteration <= settings_.max_iter && !has_nan; ++iteration) {
      if (iteration > 0) ForEachLattice([](auto& lattice) { lattice.template Blur<kRow>(); });
#pragma omp barrier
#pragma omp for reduction(|| : has_nan)
      for (int band = 0; band < bands(); ++band) has_nan = !Sweep<kRow>(band, iteration) || has_nan;
    }
    if (has_nan) throw std::invalid_argument("the scores hold NaN");
  }

  static constexpr int kTile = 128;

  int bands() const { return tiles_.size(); }

  template <typename Visit>
  void ForEachLattice(Visit visit) {
    for (auto& lattice : positional_) visit(lattice);
    for (auto& lattice : bilateral_) visit(lattice);
  }

  float LargestColour() const {
    float largest = 0, spoilt = 0;
#pragma omp simd reduction(max : largest) reduction(+ : spoilt)
    for (size_t i = 0; i < size_t(3) * pixels_; ++i) {
      largest = std::abs(in_.image[i]) > largest ? std::abs(in_.image[i]) : largest;
      spoilt += 0 * in_.image[i];
    }
    if (spoilt != 0) throw std::invalid_argument("the image is not finite");
    return largest;
  }

  // Returns false at a NaN.
  template <int kRow>
  bool Sweep(int band, int iteration) {
    float *rows = tiles_[band], *spare = rows + size_t(kTile) * row_;
    const Range own = Range{0, pixels_}.Share(band, bands());
    if (iteration == 0) ForEachLattice([&](auto& lattice) { lattice.Clear(band); });
    for (int first = own.begin; first < own.end; first += kTile) {
      const Range pixels = Range{first, first + kTile}.Within(own);
      if (!LoadScores(pixels, rows)) return false;
      ForEachLattice([&](auto& lattice) {
        if (iteration == 1) lattice.template Slice<kRow, true>(band, pixels, rows);
        if (iteration > 1) lattice.template Slice<kRow, false>(band, pixels, rows);
      });
      Normalise<kRow>(pixels.size(), rows);
      if (iteration < settings_.max_iter) {
        ForEachLattice([&](auto& lattice) { lattice.template Splat<kRow>(band, pixels, rows); });
      } else {
        Write(pixels, rows, spare);
      }
    }
    return true;
  }

  // Infinities become finite, so that differences of scores are numbers.
  HWY_NOINLINE bool LoadScores(Range pixels, float* rows) const {
    const Floats d;
    TransposeBlock({in_.scores + pixels.begin, pixels_}, in_.labels, pixels.size(), {rows, row_});
    for (size_t label = 0; label < size_t(in_.labels); ++label) {
      Prefetch(in_.scores + label * pixels_ + pixels.end, kTile);
    }
    const FloatVector most = hn::Set(d, 1e30f);
    auto numbers = hn::Eq(most, most);
    for (size_t i = 0, end = size_t(pixels.size()) * row_; i < end; i += kFloats) {
      const FloatVector x = hn::Load(d, rows + i);
      numbers = hn::And(numbers, hn::Eq(x, x));
      hn::Store(hn::Max(hn::Min(x, most), hn::Neg(most)), d, rows + i);
    }
    return hn::AllTrue(d, numbers);
  }

  // Softmax, in three passes so that the processor can overlap neighbouring pixels.
  template <int kRow>
  HWY_NOINLINE void Normalise(int count, float* rows) const {
    const Floats d;
    const int row = kRow ? kRow : row_, last = row - kFloats;
    float* const end = rows + size_t(count) * row;
    const auto real = hn::FirstN(d, in_.labels - last);
    for (float* z = rows; z != end; z += row) {
      FloatVector highest = hn::IfThenElse(real, hn::Load(d, z + last), hn::Set(d, -1e38f));
      hn::Store(highest, d, z + last);
      for (int v = 0; v < last; v += kFloats) highest = hn::Max(highest, hn::Load(d, z + v));
      highest = hn::MaxOfLanes(d, highest);
      for (int v = 0; v < row; v += kFloats)
        hn::Store(hn::Sub(hn::Load(d, z + v), highest), d, z + v);
    }
    for (float* z = rows; z != end; z += kFloats) hn::Store(ExpOfNegative(hn::Load(d, z)), d, z);
    for (float* z = rows; z != end; z += row) {
      FloatVector sum = hn::Zero(d);
      for (int v = 0; v < row; v += kFloats) sum = hn::Add(sum, hn::Load(d, z + v));
      const FloatVector share = hn::Set(d, 1 / hn::GetLane(hn::SumOfLanes(d, sum)));
      for (int v = 0; v < row; v += kFloats)
        hn::Store(hn::Mul(hn::Load(d, z + v), share), d, z + v);
    }
  }

  void Write(Range pixels, const float* rows, float* planes) const {
    const Floats d;
    TransposeBlock({rows, row_}, pixels.size(), in_.labels, {planes, kTile});
    for (size_t label = 0; label < size_t(in_.labels); ++label, planes += kTile) {
      for (int i = 0; !settings_.output_probability && i < pixels.size(); i += kFloats) {
        hn::Store(hn::Log(d, hn::Max(hn::Load(d, planes + i), hn::Set(d, FLT_MIN))), d, planes + i);
      }
      CopyRun(planes, pixels.size(), out_ + label * pixels_ + pixels.begin);
    }
  }

  const CrfSettings& settings_;
  const CrfInputs in_;
  float* const out_;
  const int pixels_, row_;
  std::vector<float*> tiles_;  // for each band: (kTile, row_), twice
  std::vector<Lattice<2>> positional_;
  std::vector<Lattice<5>> bilateral_;
};

void Infer(const CrfSettings& settings, const CrfInputs& inputs, float* out) {
  MeanField(settings, inputs, out).Run();
}

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::dcn {
namespace {

HWY_EXPORT(Infer);

void Require(bool condition, const std::string& problem) {
  if (!condition) throw std::invalid_argument(problem);
}

}  // namespace

void CheckCrfSettings(const CrfSettings& s) {
  Require(s.max_iter >= 0, "max_iter must be at least 0, got " + std::to_string(s.max_iter));
  Require(s.pos_w.size() == s.pos_xy_std.size(), "pos_w and pos_xy_std must have as many values");
  Require(s.bi_w.size() == s.bi_xy_std.size() && s.bi_w.size() == s.bi_rgb_std.size(),
          "bi_w, bi_xy_std and bi_rgb_std must have as many values");
  for (const auto* widths : {&s.pos_xy_std, &s.bi_xy_std, &s.bi_rgb_std}) {
    for (const float width : *widths) {
      Require(width > 0, "each std must be above 0, got " + std::to_string(width));
    }
  }
  for (const auto* weights : {&s.pos_w, &s.bi_w}) {
    for (const float weight : *weights) {
      Require(std::abs(weight) <= 1e6, "weights must be within 1e6, got " + std::to_string(weight));
    }
  }
}

void DenseCrf(const CrfSettings& settings, const CrfInputs& in, float* out) {
  CheckCrfSettings(settings);
  Require(in.labels > 0 && in.height > 0 && in.width > 0, "the scores are empty");
  Require(int64_t{in.height} * in.width <= 1 << 28, "the image has more than 2^28 pixels");
  HWY_DYNAMIC_DISPATCH(Infer)(settings, in, out);
}

}  // namespace caffe::dcn
#endif  // HWY_ONCE
