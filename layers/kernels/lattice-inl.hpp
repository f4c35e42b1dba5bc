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
#include <vector>

#include "caffe/kernels/dense_crf.hpp"
#include "key_index.hpp"
#include "partition.hpp"
#include "runs-inl.hpp"
#include "scratch.hpp"
#include "simplex-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// The first kD of x, y and the three colours are the features.
template <int kD>
class Lattice {
 public:
  // Each pixel and vertex holds `row` floats, which are whole vectors.
  Lattice(const Simplices<kD>& simplices, const CrfInputs& in, int bands, int row, float weight)
      : row_(row), weight_(weight), bands_(bands) {
    const Range pixels{0, in.height * in.width};
    corners_.reset(new Corner[size_t(pixels.end) * kCorners]);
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
    for (Band& band : bands_) band.sums = scratch.Take<float>(band.shared.size() * row_);
    for (float** values : {&values_, &spare_}) *values = scratch.Take<float>(Row(vertices_ + 1));
  }

  // Once, before the band's first Splat.
  void Clear(int band) const {
    std::fill_n(bands_[band].sums, bands_[band].shared.size() * row_, 0.f);
  }

  HWY_NOINLINE void Splat(int band, Range pixels, const float* rows) const {
    const Floats d;
    float* const sums = bands_[band].sums;
    const size_t row = row_;
    const Corner* corner = &corners_[size_t(pixels.begin) * kCorners];
    for (int i = 0; i < pixels.size(); ++i, rows += row, corner += kCorners) {
      DCN_UNROLL
      for (int k = 0; k < kCorners; ++k) {
        float* sum = sums + corner[k].vertex * row;
        const FloatVector weight = hn::Set(d, corner[k].weight);
        for (size_t v = 0; v < row; v += kFloats) {
          hn::Store(hn::MulAdd(weight, hn::Load(d, rows + v), hn::Load(d, sum + v)), d, sum + v);
        }
      }
    }
  }

  // Gathers what was splatted and blurs it. Call it from every thread of a team.
  void Blur() const {
    // The passes alternate between the two arrays, and must end in values_.
    float *from = kCorners % 2 ? spare_ : values_, *to = kCorners % 2 ? values_ : spare_;
#pragma omp single nowait
    for (float* values : {from, to}) std::fill_n(values + Row(vertices_), row_, 0.f);
    for (const Band& band : bands_) {
#pragma omp for
      for (size_t i = 0; i < band.shared.size(); ++i) {
        float *own = band.sums + Row(i), *shared = from + Row(band.shared[i]);
        band.shared[i] >= band.first_new ? CopyRun(own, row_, shared) : AddRun(own, row_, shared);
        ClearRun(row_, own);
      }
    }
    const Floats d;
    for (int axis = 0; axis < kCorners; ++axis, std::swap(from, to)) {
      const Pair* pairs = &neighbours_[size_t(axis) * vertices_];
#pragma omp for
      for (int i = 0; i < vertices_; ++i) {
        const float *ahead = from + Row(pairs[i].ahead), *behind = from + Row(pairs[i].behind);
        for (int v = 0; v < row_; v += kFloats) {
          const FloatVector both = hn::Add(hn::Load(d, ahead + v), hn::Load(d, behind + v));
          hn::Store(hn::MulAdd(both, hn::Set(d, 0.5f), hn::Load(d, from + Row(i) + v)), d,
                    to + Row(i) + v);
        }
      }
    }
  }

  // Adds the weighted message to each row. Every pixel's probabilities sum to 1, so the filtered
  // ones sum to the kernel's normaliser, and that needs no pass of its own.
  HWY_NOINLINE void Slice(int band, Range pixels, float* __restrict rows,
                          float* __restrict message) const {
    const Floats d;
    const int* shared = bands_[band].shared.data();
    const size_t row = row_;
    const Corner* corner = &corners_[size_t(pixels.begin) * kCorners];
    for (int i = 0; i < pixels.size(); ++i, rows += row, corner += kCorners) {
      FloatVector total = hn::Zero(d);
      for (size_t v = 0; v < row; v += kFloats) {
        FloatVector sum = hn::Zero(d);
        DCN_UNROLL
        for (int k = 0; k < kCorners; ++k) {
          const float* vertex = values_ + shared[corner[k].vertex] * row;
          sum = hn::MulAdd(hn::Set(d, corner[k].weight), hn::Load(d, vertex + v), sum);
        }
        hn::Store(sum, d, message + v);
        total = hn::Add(total, sum);
      }
      const FloatVector gain =
          hn::Set(d, weight_ / (hn::GetLane(hn::SumOfLanes(d, total)) + 1e-20f));
      for (size_t v = 0; v < row; v += kFloats) {
        hn::Store(hn::MulAdd(gain, hn::Load(d, message + v), hn::Load(d, rows + v)), d, rows + v);
      }
    }
  }

 private:
  static constexpr int kCorners = kD + 1;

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

  size_t Row(size_t vertex) const { return vertex * row_; }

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
      for (const uint64_t key : band.own.keys()) band.shared.push_back(all.Add(key));
      band.own = {};
    }
    vertices_ = all.size();
    // A vertex that no pixel touches reads as the row of zeros after the last.
    neighbours_.assign(size_t(kCorners) * vertices_, {vertices_, vertices_});
#pragma omp parallel for collapse(2)
    for (int axis = 0; axis < kCorners; ++axis) {
      for (int i = 0; i < vertices_; ++i) {
        Pair* pairs = &neighbours_[size_t(axis) * vertices_];
        if (const int next = all.Find(simplices.Neighbour(all.keys()[i], axis)); next >= 0) {
          pairs[i].ahead = next;
          pairs[next].behind = i;
        }
      }
    }
  }

  int row_;
  float weight_;
  std::vector<Band> bands_;
  std::unique_ptr<Corner[]> corners_;  // (pixels, kCorners)
  int vertices_;
  std::vector<Pair> neighbours_;  // (axes, vertices)
  float *values_, *spare_;
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
