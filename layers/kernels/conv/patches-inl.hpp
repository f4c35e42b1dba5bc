// The matrix of a convolution's patches, read and written in pieces without ever existing whole.
#if defined(CAFFE_KERNELS_PATCHES_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_PATCHES_INL_HPP_
#undef CAFFE_KERNELS_PATCHES_INL_HPP_
#else
#define CAFFE_KERNELS_PATCHES_INL_HPP_
#endif

#include <algorithm>
#include <vector>

#include "caffe/kernels/conv_geometry.hpp"
#include "common/partition.hpp"
#include "simd/runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

// It has a row for each channel and tap, and a column for each output pixel.
class Patches {
 public:
  explicit Patches(const ConvGeometry& g) : g_(g), width_(g.x.output()) {
    for (int j = 0; j < g.x.kernel; ++j) {
      const int first = j * g.x.dilation - g.x.pad;
      const auto reach = [&](int x) { return DivideUp(std::max(x - first, 0), g.x.stride); };
      on_map_.push_back({reach(0), reach(g.x.input)});
    }
  }

  // Then the matrix is the image itself.
  bool pointwise() const {
    return g_.taps() == 1 && g_.y.stride == 1 && g_.x.stride == 1 && !g_.y.pad && !g_.x.pad;
  }

  // Fills the last vector of each row with zeros.
  void Gather(const float* image, Range rows, Range pixels, Strided<float> to) const {
    for (int row = 0; row < rows.size(); ++row) {
      for (int i = 0; i < pixels.size(); i += kFloats) {
        hn::StoreU(hn::Zero(Floats()), Floats(), to[row] + i);
      }
    }
    const int stride = g_.x.stride;
    ForEachRun(rows, pixels, [&](int row, int column, size_t index, int count) {
      CopyStrided(image + index, stride, count, to[row] + column);
    });
  }

  void ScatterAdd(Strided<const float> from, Range rows, Range pixels, float* image) const {
    const int stride = g_.x.stride;
    ForEachRun(rows, pixels, [&](int row, int column, size_t index, int count) {
      const float* run = from[row] + column;
      float* to = image + index;
      if (stride == 1) return AddRun(run, count, to);
      for (int i = 0; i < count; ++i) to[i * stride] += run[i];
    });
  }

 private:
  // Calls visit(row in the piece, column in the piece, index in the image, count) for each stretch
  // of a row that lies along one row of the image.
  template <typename Visit>
  HWY_INLINE void ForEachRun(Range rows, Range pixels, Visit visit) const {
    const ConvAxis ay = g_.y, ax = g_.x;
    const int taps = g_.taps();
    for (int out_y = pixels.begin / width_; out_y * width_ < pixels.end; ++out_y) {
      const int start = pixels.begin - out_y * width_;
      const Range wanted = Range{start, start + pixels.size()}.Within({0, width_});
      size_t channel = rows.begin / taps;
      int i = rows.begin % taps / ax.kernel, j = rows.begin % ax.kernel;
      for (int row = 0; row < rows.size(); ++row) {
        const int y = out_y * ay.stride - ay.pad + i * ay.dilation;
        const Range run = wanted.Within(on_map_[j]);
        if (y >= 0 && y < ay.input && run.size() > 0) {
          const int x = run.begin * ax.stride - ax.pad + j * ax.dilation;
          visit(row, run.begin - start, (channel * ay.input + y) * ax.input + x, run.size());
        }
        if (++j < ax.kernel) continue;
        j = 0;
        if (++i == ay.kernel) i = 0, ++channel;
      }
    }
  }

  const ConvGeometry g_;
  const int width_;
  std::vector<Range>
      on_map_;  // for each kernel column, the output columns that it finds a pixel for
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target
