// Gaussian filtering on the permutohedral lattice: splat, blur and slice. Each thread splats a band
// of pixels onto a private copy of the vertices that the band touches, so none waits for another.
#if defined(CAFFE_KERNELS_LATTICE_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_LATTICE_INL_HPP_
#undef CAFFE_KERNELS_LATTICE_INL_HPP_
#else
#define CAFFE_KERNELS_LATTICE_INL_HPP_
#endif

#include <algorithm>
#include <exception>
#include <memory>
#include <numeric>
#include <vector>

#include "caffe/kernels/dense_crf.hpp"
#include "common/partition.hpp"
#include "common/scratch.hpp"
#include "crf/key_index.hpp"
#include "crf/simplex-inl.hpp"
#include "simd/runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// The first kD of x, y and the three colours are the features.
template <int kD>
class Lattice {
 public:
  // Each pixel and vertex holds `row` floats, which are whole vectors.
  Lattice(const Simplices<kD>& simplices, const CrfInputs& in, int bands, int row, float weight)
      : pixels_(in.height * in.width), row_(row), weight_(weight), bands_(bands) {
    const Range pixels{0, pixels_};
    corners_.reset(new Corner[size_t(pixels.end + kAhead) * kCorners]);
    std::fill_n(&corners_[size_t(pixels.end) * kCorners], kAhead * kCorners, Corner{});
    std::exception_ptr failure;
#pragma omp parallel for
    for (int b = 0; b < bands; ++b) {
      try {
        Embed(simplices, in, pixels.Share(b, bands), bands_[b].own);
      } catch (...) {
#pragma omp critical
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
    Connect(simplices);
  }

  void Claim(Scratch& scratch) {
    gains_ = scratch.Take<float>(pixels_);
    for (Band& band : bands_) band.sums = scratch.Take<float>(band.shared.size() * row_);
    for (float** values : {&values_, &spare_})
      *values = scratch.Take<float>(size_t(vertices_ + 1) * row_);
  }

  // Once, before the band's first Splat.
  void Clear(int band) const {
    std::fill_n(bands_[band].sums, bands_[band].shared.size() * row_, 0.f);
  }

  // Here and below, kRow is the row's length if that is known in advance, or else 0.
  template <int kRow>
  HWY_NOINLINE void Splat(int band, Range pixels, const float* rows) const {
    const Floats d;
    float* const sums = bands_[band].sums;
    const size_t row = kRow ? kRow : row_;
    const Corner* corner = &corners_[size_t(pixels.begin) * kCorners];
    for (int i = 0; i < pixels.size(); ++i, rows += row, corner += kCorners) {
      DCN_UNROLL
      for (int k = 0; k < kCorners; ++k) {
        if (kD > 2) PrefetchRow<kRow>(sums + corner[kAhead * kCorners + k].vertex * row);
        float* sum = sums + corner[k].vertex * row;
        const FloatVector weight = hn::Set(d, corner[k].weight);
        for (size_t v = 0; v < row; v += kFloats) {
          hn::Store(hn::MulAdd(weight, hn::Load(d, rows + v), hn::Load(d, sum + v)), d, sum + v);
        }
      }
    }
  }

  // Gathers what was splatted and blurs it. Call it from every thread of a team.
  template <int kRow>
  HWY_NOINLINE void Blur() const {
    const int row = kRow ? kRow : row_, vertices = vertices_;
    const auto at = [row](size_t vertex) { return vertex * row; };
    // The passes alternate between the two arrays, and must end in values_.
    float *from = kCorners % 2 ? spare_ : values_, *to = kCorners % 2 ? values_ : spare_;
#pragma omp single nowait
    for (float* values : {from, to}) std::fill_n(values + at(vertices_), row_, 0.f);
    for (const Band& band : bands_) {
#pragma omp for
      for (size_t i = 0; i < band.shared.size(); ++i) {
        float *own = band.sums + at(i), *shared = from + at(band.shared[i]);
        band.shared[i] >= band.first_new ? CopyRun(own, row, shared) : AddRun(own, row, shared);
        ClearRun(row, own);
      }
    }
    const Floats d;
    for (int axis = 0; axis < kCorners; ++axis, std::swap(from, to)) {
      const Pair* pairs = &neighbours_[size_t(axis) * vertices_];
#pragma omp for
      for (int i = 0; i < vertices; ++i) {
        const Pair later = pairs[std::min(i + kAhead, vertices - 1)];
        PrefetchRow<kRow>(from + at(later.ahead));
        PrefetchRow<kRow>(from + at(later.behind));
        const float *ahead = from + at(pairs[i].ahead), *behind = from + at(pairs[i].behind);
        for (int v = 0; v < row; v += kFloats) {
          const FloatVector both = hn::Add(hn::Load(d, ahead + v), hn::Load(d, behind + v));
          hn::Store(hn::MulAdd(both, hn::Set(d, 0.5f), hn::Load(d, from + at(i) + v)), d,
                    to + at(i) + v);
        }
      }
    }
  }

  // Adds the weighted message to each row. Every pixel's probabilities sum to 1, so the filtered
  // ones sum to the kernel's normaliser, which the first iteration notes down.
  template <int kRow, bool kFirst>
  HWY_NOINLINE void Slice(int band, Range pixels, float* __restrict rows) const {
    const Floats d;
    const int* shared = bands_[band].shared.data();
    const float* const values = values_;
    float* const gains = gains_;
    const size_t row = kRow ? kRow : row_;
    const Corner* corner = &corners_[size_t(pixels.begin) * kCorners];
    for (int pixel = pixels.begin; pixel < pixels.end; ++pixel, rows += row, corner += kCorners) {
      const float* vertices[kCorners];
      DCN_UNROLL
      for (int k = 0; k < kCorners; ++k) vertices[k] = values + shared[corner[k].vertex] * row;
      if (kFirst) {
        FloatVector total = hn::Zero(d);
        for (size_t v = 0; v < row; v += kFloats)
          total = hn::Add(total, Blend(corner, vertices, v));
        gains[pixel] = weight_ / (hn::GetLane(hn::SumOfLanes(d, total)) + 1e-20f);
      }
      const FloatVector gain = hn::Set(d, gains[pixel]);
      for (size_t v = 0; v < row; v += kFloats) {
        hn::Store(hn::MulAdd(gain, Blend(corner, vertices, v), hn::Load(d, rows + v)), d, rows + v);
      }
    }
  }

 private:
  static constexpr int kCorners = kD + 1;
  // Vertices lie scattered over more than a core's cache, so they are asked for this far ahead.
  static constexpr int kAhead = 16;

  template <int kRow>
  HWY_INLINE static void PrefetchRow(const float* row) {
    Prefetch(row, kRow ? kRow : 1);
  }

  struct Corner {
    int vertex;  // in its band's numbering
    float weight;
  };
  struct Pair {
    int ahead, behind;
  };
  struct Band {
    KeyIndex own;
    std::vector<int> shared;  // the whole lattice's number for each of the band's vertices
    int first_new;            // those from here on belong to no earlier band
    float* sums;
  };

  HWY_INLINE static FloatVector Blend(const Corner* corners, const float* const* rows, size_t v) {
    const Floats d;
    FloatVector sum = hn::Mul(hn::Set(d, corners[0].weight), hn::Load(d, rows[0] + v));
    DCN_UNROLL
    for (int k = 1; k < kCorners; ++k) {
      sum = hn::MulAdd(hn::Set(d, corners[k].weight), hn::Load(d, rows[k] + v), sum);
    }
    return sum;
  }

  void Embed(const Simplices<kD>& simplices, const CrfInputs& in, Range pixels, KeyIndex& index) {
    typename Simplices<kD>::Batch batch{};
    int y = pixels.begin / in.width, x = pixels.begin % in.width;
    for (int first = pixels.begin; first < pixels.end; first += simplices.kBatch) {
      const int count = std::min(simplices.kBatch, pixels.end - first);
      for (int i = 0; i < count; ++i) {
        batch.features[0][i] = x;
        batch.features[1][i] = y;
        if (++x == in.width) x = 0, ++y;
      }
      for (size_t c = 0; c + 2 < kD; ++c) {
        std::copy_n(in.image + c * in.height * in.width + first, count, batch.features[2 + c]);
      }
      simplices.Locate(batch);
      for (int k = 0; kD > 2 && k < kCorners; ++k) {
        for (int i = 0; i < count; ++i) index.Expect(batch.keys[k][i]);
      }
      Corner* corner = &corners_[size_t(first) * kCorners];
      for (int i = 0; i < count; ++i) {
        for (int k = 0; k < kCorners; ++k)
          *corner++ = {index.Add(batch.keys[k][i]), batch.weights[k][i]};
      }
    }
  }

  void Connect(const Simplices<kD>& simplices) {
    KeyIndex all;
    for (Band& band : bands_) {
      band.first_new = all.size();
      band.shared.resize(band.own.size());
      const std::vector<uint64_t>& keys = band.own.keys();
      if (band.first_new == 0) {  // its numbering can stand
        std::iota(band.shared.begin(), band.shared.end(), 0);
        all = std::move(band.own);
        continue;
      }
      for (size_t i = 0; i < keys.size(); ++i) {
        all.Expect(keys[std::min(i + kAhead, keys.size() - 1)]);
        band.shared[i] = all.Add(keys[i]);
      }
      band.own = {};
    }
    vertices_ = all.size();
    // A vertex that no pixel touches reads as the row of zeros after the last.
    neighbours_.assign(size_t(kCorners) * vertices_, {vertices_, vertices_});
#pragma omp parallel for collapse(2)
    for (int axis = 0; axis < kCorners; ++axis) {
      for (int i = 0; i < vertices_; ++i) {
        Pair* pairs = &neighbours_[size_t(axis) * vertices_];
        all.Expect(simplices.Neighbour(all.keys()[std::min(i + kAhead, vertices_ - 1)], axis));
        if (const int next = all.Find(simplices.Neighbour(all.keys()[i], axis)); next >= 0) {
          pairs[i].ahead = next;
          pairs[next].behind = i;
        }
      }
    }
  }

  int pixels_, row_;
  float weight_;
  std::vector<Band> bands_;
  std::unique_ptr<Corner[]> corners_;  // (pixels, kCorners)
  int vertices_;
  std::vector<Pair> neighbours_;  // (axes, vertices)
  float *values_, *spare_;
  float* gains_;  // for each pixel, the kernel's weight over its normaliser
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
